#!/bin/sh
# Installs the ggml-fat command, which carries its libraries. It changes no other file.
#
#   GGML_FAT_INSTALL_DIR    where it goes (~/.local/bin)
#   GGML_FAT_DOWNLOAD_URL   the folder to fetch it from, in place of the release's
set -eu

# The release's build fills these in.
url='@URL@'
archive='@ARCHIVE@'
sha256='@SHA256@'
machine='Linux x86_64'

die() {
  echo "install.sh: $*" >&2
  exit 1
}

# A script that arrives cut short runs none of this.
main() {
  url=${GGML_FAT_DOWNLOAD_URL:-$url}
  folder=${GGML_FAT_INSTALL_DIR:-$HOME/.local/bin}
  [ -n "$url" ] || die "set GGML_FAT_DOWNLOAD_URL to the folder that has $archive"
  [ "$(uname -sm)" = "$machine" ] || die "this release is for $machine, not $(uname -sm)"
  mkdir -p "$folder"
  # On the same file system, so that the program appears in one step.
  work=$(mktemp -d "$folder/.ggml-fat.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  trap 'exit 1' INT TERM

  if command -v curl >/dev/null; then
    curl --fail --silent --show-error --location --retry 3 --output "$work/archive" "${url%/}/$archive"
  else
    wget --no-verbose --output-document "$work/archive" "${url%/}/$archive"
  fi || die "cannot download $archive"
  found=$(sha256sum <"$work/archive")
  [ "${found%% *}" = "$sha256" ] || die "$archive has the SHA-256 ${found%% *}, not $sha256; nothing was installed"
  tar -xzf "$work/archive" -C "$work" ggml-fat
  version=$("$work/ggml-fat" --version) || die "the program does not run here; nothing was installed"
  mv -fT "$work/ggml-fat" "$folder/ggml-fat"

  echo "Installed $version as $folder/ggml-fat"
  case :$PATH: in
    *:"$folder":*) ;;
    *) echo "Add $folder to your PATH to run it by name" ;;
  esac
}

main
