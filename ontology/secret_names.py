"""Files that are neither indexed nor served, because their names say that they hold secrets."""

import re

_SECRET = re.compile(
    r"\.(git|ssh|aws|gnupg|kube|docker|env([.-].*)?)|.*\.(env|pem|key|tfvars|tfstate)(\.(txt|json|bak))?"
    r"|id_[a-z]*(sa|25519)|\.?secrets|tokens?\.(json|txt)"
    r"|(.*[-_.])?(secrets?|credentials?|passwords?|api[-_]?keys?|service[-_]?account)"
    r"([-_.].*)?\.(json|ya?ml|toml|txt|csv|xml)"
)


def is_secret(path: str) -> bool:
    return any(_SECRET.fullmatch(part) for part in path.lower().split("/"))
