# shellcheck shell=sh
# Sent ahead of install.sh. Downloads a release of RKE2 into the folder $RELEASE_DIR, and keeps what has arrived.

# download URL FILE. It goes on from where it broke off, for as long as that gains anything.
download() {
    name=${2##*/} most=0 tries=0
    now "is downloading $name"
    touch "$2.part"
    until http_status=$(
        curl --fail --silent --show-error --location --globoff --connect-timeout 20 --speed-limit 1 --speed-time 60 \
            --write-out '%{http_code}' --continue-at - --output "$2.part" --url "$1" 2>"$JOB_DIR/curl"
    ); do
        case $?-$http_status in
            22-403 | 22-404 | 22-410) return 1 ;;
            33-* | 36-* | *-416) # The server cannot go on from there.
                : >"$2.part"
                tries=$((tries + 1))
                [ $tries -lt 5 ] && continue
                ;;
            *) cp "$JOB_DIR/curl" "$JOB_DIR/cause" ;;
        esac
        size=$(wc -c <"$2.part")
        if [ "$size" -gt "$most" ]; then
            most=$size tries=0
        fi
        tries=$((tries + 1))
        [ $tries -lt 5 ] || fail "Cannot download $name: $(cat "$JOB_DIR/cause" 2>/dev/null || cat "$JOB_DIR/curl")"
        sleep $((ONEKS_WAIT / 4))
    done
}

# renew URL FILE. For a small file that has no checksum.
renew() {
    rm -f "$2.part"
    download "$1" "$2" || fail "Cannot download ${2##*/}: $(cat "$JOB_DIR/curl")"
    mv "$2.part" "$2"
}

# fetch NAME. Returns 1 if the release has no such file.
fetch() {
    [ ! -e "$RELEASE_DIR/$1" ] || return 0
    download "$ONEKS_RELEASE_URL/$1" "$RELEASE_DIR/$1" || return 1
    due=$(awk -v name="$1" '$2 == name { print $1 }' "$RELEASE_DIR/sha256sum-$arch.txt")
    if [ -n "$due" ] && [ "$due" != "$(sha256sum <"$RELEASE_DIR/$1.part" | cut -d ' ' -f 1)" ]; then
        rm "$RELEASE_DIR/$1.part"
        fail "$1 does not match its checksum in sha256sum-$arch.txt."
    fi
    mv "$RELEASE_DIR/$1.part" "$RELEASE_DIR/$1" || fail "Cannot keep $1."
}

# fetch_images NAME. A mirror may leave an archive out, and its images then come from a registry.
fetch_images() {
    fetch "$1.linux-$arch.tar.zst"
}

download_release() {
    arch=$(architecture) RELEASE_DIR=$ONEKS_STATE_DIR/download/$ONEKS_VERSION
    mkdir -p "$RELEASE_DIR"
    renew "$ONEKS_INSTALLER_URL" "$RELEASE_DIR/install.sh"
    renew "$ONEKS_RELEASE_URL/sha256sum-$arch.txt" "$RELEASE_DIR/sha256sum-$arch.txt"
    fetch "rke2.linux-$arch.tar.gz" || fail "Cannot download rke2.linux-$arch.tar.gz: $(cat "$JOB_DIR/curl")"
    [ -n "$ONEKS_IS_MIRROR" ] || return 0
    included=
    if fetch_images rke2-images; then
        included=canal
    elif ! fetch_images rke2-images-core; then
        echo rke2-images
    fi
    for plugin in $ONEKS_PLUGINS; do
        [ "$plugin" = "$included" ] || fetch_images "rke2-images-$plugin" || echo "rke2-images-$plugin"
    done
}
