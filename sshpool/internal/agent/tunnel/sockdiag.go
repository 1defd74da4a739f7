//go:build linux

package tunnel

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// inetDiagSockID, inetDiagRequest and inetDiagReply are as in sock_diag(7), behind their netlink header.
type (
	inetDiagSockID struct {
		LocalPort, RemotePort [2]byte
		Local, Remote         [16]byte
		Interface             uint32
		Cookie                [2]uint32
	}
	inetDiagRequest struct {
		Header                   unix.NlMsghdr
		Family, Protocol, Ext, _ uint8
		States                   uint32
		ID                       inetDiagSockID
	}
	inetDiagReply struct {
		Header                        unix.NlMsghdr
		Family, State, Timer, Retrans uint8
		ID                            inetDiagSockID
		Expires, Unread, Unsent       uint32
		UID, Inode                    uint32
	}
	netlinkFailure struct {
		Header unix.NlMsghdr
		// Errno is negative.
		Errno int32
	}
)

// socketInode finds a TCP socket over IPv4. Its inode is 0 once no process has it.
func socketInode(local, remote netip.AddrPort) (uint32, error) {
	const all = ^uint32(0)
	request := inetDiagRequest{Family: unix.AF_INET, Protocol: unix.IPPROTO_TCP, States: all}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	request.ID.Cookie = [2]uint32{all, all}
	binary.BigEndian.PutUint16(request.ID.LocalPort[:], local.Port())
	binary.BigEndian.PutUint16(request.ID.RemotePort[:], remote.Port())
	copy(request.ID.Local[:], local.Addr().Unmap().AsSlice())
	copy(request.ID.Remote[:], remote.Addr().Unmap().AsSlice())

	answer, err := askSockDiag(request)
	if err != nil {
		return 0, err
	}
	var failure netlinkFailure
	if _, err := binary.Decode(answer, binary.NativeEndian, &failure); err != nil {
		return 0, err
	}
	if failure.Header.Type == unix.NLMSG_ERROR {
		return 0, unix.Errno(-failure.Errno)
	}
	var reply inetDiagReply
	_, err = binary.Decode(answer, binary.NativeEndian, &reply)
	return reply.Inode, err
}

// askSockDiag does not block: the kernel has queued its answer by the time the request is written.
func askSockDiag(request inetDiagRequest) ([]byte, error) {
	message, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return nil, err
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }()
	if _, err := unix.Write(fd, message); err != nil {
		return nil, err
	}
	answer := make([]byte, 1024)
	n, err := unix.Read(fd, answer)
	if err != nil {
		return nil, err
	}
	return answer[:n], nil
}
