package fsattr

import (
	"errors"
	"os"
)

// ErrPlanted is the error for a link by which its owner would borrow this user's rights.
var ErrPlanted = errors.New("it belongs neither to root nor to the owner of what it leads to")

// Follow is [Info.Target] for a link that was met in a tree, and that the task did not name. As the kernel does in
// /tmp, it trusts only links of root, of this user and of the target's owner. The caller closes the directory.
func (i Info) Follow() (Info, *Dir, error) {
	var owners []uint32
	target, err := i.follow(func(link Info) { owners = append(owners, link.Uid) })
	if err != nil {
		return i, nil, err
	}
	target, dir, err := target.Hold()
	if err != nil {
		return i, nil, err
	}
	target, err = target.Again()
	for _, owner := range owners {
		if target.Exists() && owner != target.Uid && !privileged(int(owner)) {
			err = ErrPlanted
		}
	}
	if err != nil {
		dir.Close()
		return i, nil, err
	}
	return target, dir, nil
}

// MakesLinksTrusted reports whether a link would be trusted by [Info.Follow] once it had the wanted owner.
func (w Wanted) MakesLinksTrusted() bool { return privileged(w.uid) }

func privileged(uid int) bool { return uid == 0 || uid == os.Geteuid() }
