# shellcheck shell=sh
# Installs and starts RKE2 as a server or an agent. A second run changes only what differs.

is_changed=no

# put FILE TEXT
put() {
    if [ ! -f "$1" ] || [ "$(cat "$1")" != "$2" ]; then
        printf '%s\n' "$2" >"$1.new"
        mv "$1.new" "$1"
        is_changed=yes
    fi
}

# put_secret FILE TEXT. The first server is given no text, and makes its own.
put_secret() {
    if [ -n "$2" ]; then
        put "$1" "$2"
    elif [ ! -s "$1" ]; then
        put "$1" "$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')"
    fi
}

configure() {
    mkdir -p "$ONEKS_CONFIG_DIR" "$ONEKS_ROOT/etc/default"
    umask 077
    put_secret "$ONEKS_CONFIG_DIR/token" "$ONEKS_TOKEN"
    if [ "$ONEKS_TYPE" = server ]; then
        put_secret "$ONEKS_CONFIG_DIR/agent-token" "$ONEKS_AGENT_SECRET"
    fi
    put "$ONEKS_CONFIG_DIR/config.yaml" "$ONEKS_CONFIG"
    if [ -n "$ONEKS_PROXY" ]; then
        put "$ONEKS_ROOT/etc/default/rke2-$ONEKS_TYPE" \
            "$(printf 'HTTP_PROXY=%s\nHTTPS_PROXY=%s\nNO_PROXY=%s' "$ONEKS_PROXY" "$ONEKS_PROXY" "$ONEKS_NO_PROXY")"
    fi
    umask 022
}

# download URL FILE
download() {
    curl --fail --silent --show-error --location --globoff --connect-timeout 20 --retry 3 --output "$2" --url "$1"
}

# With the images beside the release, a node needs no registry.
copy_the_release() {
    arch=$(architecture)
    for file in "sha256sum-$arch.txt" "rke2.linux-$arch.tar.gz"; do
        download "$ONEKS_RELEASE_URL/$file" "$1/$file" || fail "Cannot download $file from the mirror."
    done
    file=rke2-images.linux-$arch.tar.zst
    download "$ONEKS_RELEASE_URL/$file" "$1/$file" 2>/dev/null || rm -f "$1/$file"
    export INSTALL_RKE2_ARTIFACT_PATH="$1"
}

install_rke2() {
    work=$ONEKS_STATE_DIR/download
    rm -rf "$work"
    mkdir "$work"
    download "$ONEKS_INSTALLER_URL" "$work/install.sh" || fail "Cannot download the installer of RKE2."
    if [ -n "$ONEKS_IS_MIRROR" ]; then
        copy_the_release "$work"
    fi
    INSTALL_RKE2_VERSION=$ONEKS_VERSION INSTALL_RKE2_TYPE=$ONEKS_TYPE INSTALL_RKE2_METHOD=tar \
        sh "$work/install.sh" >"$ONEKS_STATE_DIR/install.log" 2>&1 || fail "$(tail -n 15 "$ONEKS_STATE_DIR/install.log")"
    rm -rf "$work"
    put "$ONEKS_STATE_DIR/installed" "$ONEKS_VERSION"
}

main() {
    mkdir -p "$ONEKS_STATE_DIR"
    # A command whose result was lost is sent again, while the first may still run.
    exec 9>"$ONEKS_STATE_DIR/lock"
    flock 9
    use_proxy
    configure
    if [ "$(cat "$ONEKS_STATE_DIR/installed" 2>/dev/null)" != "$ONEKS_VERSION" ]; then
        install_rke2
    fi
    systemctl --quiet enable "rke2-$ONEKS_TYPE.service"
    if [ $is_changed = yes ]; then
        systemctl --no-block restart "rke2-$ONEKS_TYPE.service"
    else
        systemctl --no-block start "rke2-$ONEKS_TYPE.service"
    fi
}
