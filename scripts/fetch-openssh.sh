#!/bin/sh
# Unpacks whichever of sshd and ssh this machine lacks into .tools/openssh, with the libraries
# that they lack. It installs nothing, starts no service and needs no root.
set -eu

tools=$(cd "$(dirname "$0")/.." && pwd)/.tools
root=$tools/openssh
PATH=$PATH:/usr/sbin:/usr/local/sbin:$root/usr/sbin:$root/bin

wanted=
[ -n "${POOL_TEST_SSHD:-}" ] || command -v sshd >/dev/null || wanted=openssh-server
command -v ssh >/dev/null || wanted="$wanted openssh-client"
[ -n "$wanted" ] || exit 0

give_up() {
	cat >&2 <<END
The tests need OpenSSH's sshd and ssh: $1.
Install them, or set POOL_TEST_SSHD to the path of an sshd:
  Debian, Ubuntu   apt-get install openssh-server openssh-client
  Fedora, RHEL     dnf install openssh-server openssh-clients
  Arch             pacman -S openssh
END
	exit 1
}

command -v apt-get >/dev/null || give_up "there is no apt-get to fetch them with"

mkdir -p "$tools"
work=$(mktemp -d "$tools/fetch.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p tree/bin tree/libs

# shellcheck disable=SC2086 # $wanted is a list
download() {
	libraries=$(apt-get "$@" --simulate --no-install-recommends install $wanted |
		awk '$1 == "Inst" && $2 ~ /^lib/ && $3 !~ /^\[/ { print $2 }')
	apt-get "$@" -qq -o APT::Sandbox::User="$(id -un)" download $wanted $libraries
}

echo "Fetching $wanted into .tools/openssh" >&2
if ! download 2>/dev/null; then
	# The system's package lists are missing or stale, and may not be ours to refresh.
	mkdir -p lists/partial cache
	set -- -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work/cache" -o Debug::NoLocking=1
	apt-get "$@" -qq -o APT::Sandbox::User="$(id -un)" update || give_up "apt-get update failed"
	download "$@" || give_up "apt-get download failed"
fi

for deb in ./*.deb; do
	dpkg -x "$deb" tree
done
find tree -name 'lib*.so*' ! -path 'tree/libs/*' -exec cp -P {} tree/libs/ \;

# The client is found through PATH, so it has to bring its own library path.
for program in ssh ssh-add ssh-agent ssh-keygen; do
	[ -x "tree/usr/bin/$program" ] || continue
	cat >"tree/bin/$program" <<END
#!/bin/sh
root=\$(dirname "\$0")/..
LD_LIBRARY_PATH=\$root/libs exec "\$root/usr/bin/$program" "\$@"
END
	chmod +x "tree/bin/$program"
done

for program in tree/usr/sbin/sshd tree/usr/bin/ssh; do
	[ -x "$program" ] || continue
	missing=$(LD_LIBRARY_PATH=$work/tree/libs ldd "$program" | awk '/not found/ { printf "%s ", $1 }')
	[ -z "$missing" ] || give_up "the fetched ${program##*/} lacks $missing"
done

mkdir -p "$root"
cp -PRf tree/. "$root"
