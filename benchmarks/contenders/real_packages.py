"""The four packages that the stand-ins replace, in their own environment."""

from package_calls import call_of

CONTENDERS = {"standins": {"real package": call_of}}
