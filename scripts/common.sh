# Shared by the set-up scripts, which run from the top of the checkout.

have() { command -v "$1" >/dev/null; }

is_root() { [ "$(id -u)" = 0 ]; }

as_root() { if is_root; then "$@"; else sudo "$@"; fi; }

can_apt() { have apt-get && { is_root || { have sudo && sudo true; }; }; }

apt_install() {
    # One broken source fails the update, though the others may still have the packages.
    as_root apt-get update -qq || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}
