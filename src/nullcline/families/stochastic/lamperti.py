from nullcline.families.lamperti import Lamperti  # noqa: F401
