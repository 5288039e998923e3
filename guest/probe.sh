# shellcheck shell=sh
# Runs on the seed. Prints a line for each check that fails: its name, and the last thing that its command said.

answers() {
    curl --silent --show-error --insecure --noproxy '*' --globoff --max-time 10 --output /dev/null --url "$1"
}

offers() {
    curl --fail --silent --show-error --location --head --globoff --max-time 20 --output /dev/null --url "$1"
}

check() {
    case $1 in
        onegate) answers "$ONEKS_ONEGATE_URL" ;;
        dns) nslookup "$ONEKS_DNS_NAME" ${ONEKS_DNS_SERVER:+"$ONEKS_DNS_SERVER"} ;;
        download) offers "$ONEKS_INSTALLER_URL" && offers "$ONEKS_RELEASE_URL/sha256sum-$(architecture).txt" ;;
        private_network) ping -c 1 -W 2 "$ONEKS_GATEWAY" ;;
        api) answers "$ONEKS_API_URL" ;;
        *) fail "There is no check called $1." ;;
    esac
}

main() {
    await "is waiting for contextualisation to end" is_contextualised
    use_proxy
    # The router may still be booting, so the checks share some time to pass in.
    deadline=$(($(date +%s) + ONEKS_SECONDS))
    for name in $ONEKS_CHECKS; do
        until said=$(check "$name" 2>&1); do
            if [ $(($(date +%s) + 3)) -gt "$deadline" ]; then
                printf '%s %s\n' "$name" "$(printf '%s\n' "$said" | tail -n 1 | cut -c 1-300)"
                break
            fi
            sleep 3
        done
    done
}
