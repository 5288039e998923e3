# shellcheck shell=sh
# Brings a server's manifests up to date. RKE2 applies them without a restart.

main() {
    await "is waiting for contextualisation to end" is_contextualised
    unpack_files
    place_manifests
}
