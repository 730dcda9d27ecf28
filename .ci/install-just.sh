#!/bin/sh
# Unpacks Debian trixie's justbuild and its libraries under $1, as $1/just,
# leaving the system's packages alone.
set -eu
dest=$1
mkdir -p "$dest/apt/lists/partial" "$dest/apt/archives/partial"
release=$(. /etc/os-release && echo "$VERSION_CODENAME")
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $release" | head -n 1)
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$dest/apt/sources.list"
: >"$dest/apt/status"
trixie() {
	apt-get -qq -o Dir::Etc::SourceList="$dest/apt/sources.list" -o Dir::Etc::SourceParts=- \
		-o Dir::State="$dest/apt" -o Dir::State::status="$dest/apt/status" -o Dir::Cache="$dest/apt" "$@"
}
trixie update
trixie install -y --download-only --no-install-recommends justbuild
for deb in "$dest"/apt/archives/*.deb; do dpkg-deb -x "$deb" "$dest/root"; done
rm -r "$dest/apt"
lib=$(echo "$dest"/root/usr/lib/*-linux-gnu)
printf '#!/bin/sh\nexec %s --library-path %s %s "$@"\n' "$(echo "$lib"/ld-linux-*)" "$lib" "$dest/root/usr/bin/justbuild" >"$dest/just"
chmod +x "$dest/just"
