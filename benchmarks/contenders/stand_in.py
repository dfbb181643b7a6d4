"""Loading this makes a worker use the stand-ins in place of the real packages."""

from edgewise import standins

standins.switch_on(quietly=True)

from package_calls import call_of  # noqa: E402

CONTENDERS = {"standins": {"Edgewise": call_of}}
