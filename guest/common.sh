# shellcheck shell=sh
# Sent ahead of every script. The ONEKS_ variables arrive as base64, so no value is ever read as shell.
set -eu

# As DESTDIR does, ONEKS_ROOT moves every path.
export ONEKS_ROOT="${ONEKS_ROOT:-}"
export ONEKS_CONFIG_DIR="$ONEKS_ROOT/etc/rancher/rke2"
export ONEKS_DATA_DIR="$ONEKS_ROOT/var/lib/rancher/rke2"
export ONEKS_STATE_DIR="$ONEKS_ROOT/var/lib/oneks"
PATH=$PATH:$ONEKS_ROOT/usr/local/bin:$ONEKS_ROOT/opt/rke2/bin

fail() {
    printf '%s\n' "$1" >&2
    exit 1
}

# unseal PAD OFFSET TEXT. OpenNebula keeps each command's input in the VM's accounting records for good,
# but not its output. So a secret's base64 arrives shifted by a pad that an earlier command printed.
unseal() {
    [ -s "$ONEKS_STATE_DIR/pad-$1" ] || fail "The pad for this command is missing."
    awk -v offset="$2" -v text="$3" '{
        digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
        for (n = 1; n <= length(text); n++) {
            sealed = index(digits, substr(text, n, 1))
            key = index(digits, substr($0, offset + n, 1))
            printf "%s", sealed ? substr(digits, (sealed - key + 64) % 64 + 1, 1) : "="
        }
    }' "$ONEKS_STATE_DIR/pad-$1" | base64 -d
}

use_proxy() {
    if [ -n "$ONEKS_PROXY" ]; then
        export http_proxy="$ONEKS_PROXY" https_proxy="$ONEKS_PROXY" no_proxy="$ONEKS_NO_PROXY"
    fi
}

architecture() {
    case $(uname -m) in
        aarch64 | arm64) echo arm64 ;;
        *) echo amd64 ;;
    esac
}
