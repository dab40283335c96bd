"""The bearer token that guards the receivers and the web port."""

from hmac import compare_digest


def permits(token: str | None, authorization: str | bytes | None) -> bool:
    """Whether a request's Authorization header may pass. With no token set, any may."""
    if token is None:
        return True
    scheme, _, given = authorization.partition(" ") if isinstance(authorization, str) else ("", "", "")
    return scheme.lower() == "bearer" and compare_digest(given.strip().encode(errors="replace"), token.encode())
