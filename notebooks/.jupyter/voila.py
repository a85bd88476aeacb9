"""A kernel holds about 1 GB, so none may outlast its page."""

c = get_config()  # noqa: F821


def set_xsrf_cookie(handler, **_):
    """Reading the token sets the cookie, without which the page's request to end its kernel is refused."""
    _ = handler.xsrf_token


c.VoilaConfiguration.prelaunch_hook = set_xsrf_cookie
# A browser that dies sends no request. A kernel whose page is still connected is never culled.
c.MappingKernelManager.cull_idle_timeout = 60
c.MappingKernelManager.cull_interval = 5
