package files

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/executor/modules/internal/account"
	"github.com/musterfleet/muster/executor/modules/internal/checksum"
	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

const readable = unix.R_OK

type statArgs struct {
	Path              string `arg:"path,required,path" alias:"dest,name" doc:"The path to look at."`
	Follow            bool   `arg:"follow" default:"false" doc:"Describe what a symbolic link points to, instead of the link."`
	GetChecksum       bool   `arg:"get_checksum" default:"true" doc:"Compute the checksum of a regular file."`
	ChecksumAlgorithm string `arg:"checksum_algorithm" alias:"checksum,checksum_algo" default:"sha1" choices:"md5,sha1,sha224,sha256,sha384,sha512" doc:"The kind of checksum."`
	GetMime           bool   `arg:"get_mime" alias:"mime,mime_type,mime-type" default:"true" doc:"Ask the file program for mimetype and charset. Without it they are unknown."`
	GetAttributes     bool   `arg:"get_attributes" alias:"attr,attributes" default:"true" doc:"Read the flags that lsattr shows."`
	GetSELinuxContext bool   `arg:"get_selinux_context" default:"false" doc:"Read the SELinux label, as a list of user, role, type and level."`
}

// Stat returns the stat module.
func Stat() module.Module {
	return module.New("stat", planStat).Documented(module.Doc{
		Summary: "Describe what is at a path.",
		Examples: `- stat: {path: /etc/app.conf}
  register: conf
- debug: {msg: "It has mode {{ conf.stat.mode }}"}
  when: conf.stat.exists
`,
		Returns: []module.Return{
			{
				Name: "stat.exists",
				Type: value.TypeBool,
				Doc:  "Whether anything is there. If not, there are no other values.",
			},
			{
				Name: "stat.isreg",
				Type: value.TypeBool,
				Doc:  "Whether it is a regular file. Likewise isdir, islnk, ischr, isblk, isfifo and issock.",
			},
			{
				Name: "stat.mode",
				Type: value.TypeText,
				Doc:  "The permissions in octal. Each bit is also there alone: rusr to xoth, isuid and isgid.",
			},
			{
				Name: "stat.uid",
				Type: value.TypeInt,
				Doc:  "The owner. Likewise gid, and their names as pw_name and gr_name.",
			},
			{
				Name: "stat.size",
				Type: value.TypeInt,
				Doc:  "The size in bytes. Likewise inode, dev, nlink, blocks, block_size and device_type.",
			},
			{
				Name: "stat.mtime",
				Type: value.TypeFloat,
				Doc:  "The last change of content, in seconds since 1970. Likewise atime and ctime.",
			},
			{
				Name: "stat.readable",
				Type: value.TypeBool,
				Doc:  "Whether the task's user may read it. Likewise writeable and executable.",
			},
			{
				Name: "stat.lnk_target",
				Type: value.TypeText,
				Doc:  "The text of a link. lnk_source is the absolute path that it leads to.",
			},
			{Name: "stat.checksum", Type: value.TypeText, Doc: "The checksum of a readable regular file."},
			{Name: "stat.mimetype", Type: value.TypeText, Doc: "The type of content, with its charset beside it."},
			{
				Name: "stat.attributes",
				Type: value.TypeList,
				Doc:  "The names of its flags. attr_flags has their letters, and version the generation.",
			},
		},
		ReadOnly: true,
	})
}

func planStat(ctx context.Context, node *module.Node, args statArgs) (plan module.Plan, err error) {
	info := fsattr.Info{Path: args.Path}
	stat := unix.Lstat
	if args.Follow {
		stat = unix.Stat
	}
	if err := stat(args.Path, &info.Stat_t); errors.Is(err, unix.ENOENT) {
		return plan.Returning(value.NewMap(1).Set("stat", value.NewMap(1).Set("exists", value.Bool(false)))), nil
	} else if err != nil {
		reason := err.Error()
		return plan, failure("%s", strings.ToUpper(reason[:1])+reason[1:])
	}
	return plan.Reporting(func(bool) (*value.Map, error) {
		values := describeInode(info)
		err := args.addDetails(ctx, node, info, values)
		return value.NewMap(1).Set("stat", values), err
	}), nil
}

func describeInode(info fsattr.Info) *value.Map {
	values := value.NewMap(48).Set("exists", value.Bool(true)).Set("path", value.Text(info.Path)).
		Set("mode", value.Text(info.Perm().String()))
	formats := [...]int{
		unix.S_IFDIR,
		unix.S_IFCHR,
		unix.S_IFBLK,
		unix.S_IFREG,
		unix.S_IFIFO,
		unix.S_IFLNK,
		unix.S_IFSOCK,
	}
	for i, name := range [...]string{"isdir", "ischr", "isblk", "isreg", "isfifo", "islnk", "issock"} {
		values.Set(name, value.Bool(info.Is(formats[i])))
	}
	values.Set("uid", value.Int(info.Uid)).Set("gid", value.Int(info.Gid)).Set("size", value.Int(info.Size)).
		Set("inode", value.Int(info.Ino)).Set("dev", value.Int(info.Dev)).Set("nlink", value.Int(info.Nlink)).
		Set("atime", seconds(info.Atim)).Set("mtime", seconds(info.Mtim)).Set("ctime", seconds(info.Ctim))
	for bit, name := range [...]string{
		"xoth", "woth", "roth", "xgrp", "wgrp", "rgrp", "xusr", "wusr", "rusr", "", "isgid", "isuid",
	} {
		if name != "" {
			values.Set(name, value.Bool(info.Perm()>>bit&1 != 0))
		}
	}
	return values.Set("blocks", value.Int(info.Blocks)).
		Set("block_size", value.Int(info.Blksize)).
		Set("device_type", value.Int(info.Rdev)).
		Set("readable", value.Bool(unix.Access(info.Path, readable) == nil)).
		Set("writeable", value.Bool(unix.Access(info.Path, unix.W_OK) == nil)).
		Set("executable", value.Bool(unix.Access(info.Path, unix.X_OK) == nil))
}

func (a statArgs) addDetails(ctx context.Context, node *module.Node, info fsattr.Info, values *value.Map) error {
	if info.State() == fsattr.Link {
		text, _ := os.Readlink(info.Path)
		target, _ := info.Target() // A loop ends wherever it was given up.
		source, _ := filepath.Abs(target.Path)
		values.Set("lnk_source", value.Text(source)).Set("lnk_target", value.Text(text))
	}
	if user, found := account.Users.ByID(ctx, node, int(info.Uid)); found {
		values.Set("pw_name", value.Text(user.Name))
	}
	if group, found := account.Groups.ByID(ctx, node, int(info.Gid)); found {
		values.Set("gr_name", value.Text(group.Name))
	}
	if a.GetChecksum && info.Is(unix.S_IFREG) && values.Bool("readable") {
		sum, err := checksum.Of(ctx, a.ChecksumAlgorithm, replace.From(info.Path))
		if err != nil {
			return err
		}
		values.Set("checksum", value.Text(sum))
	}
	if a.GetMime {
		mimetype, charset := contentType(ctx, node, info.Path)
		values.Set("mimetype", value.Text(mimetype)).Set("charset", value.Text(charset))
	}
	if a.GetAttributes {
		flags, generation, err := info.Flags()
		values.Set("version", value.Null{})
		if err == nil {
			values.Set("version", value.Text(strconv.FormatUint(uint64(generation), 10)))
		}
		values.Set("attributes", value.Texts(flags.Names())).Set("attr_flags", value.Text(flags.String()))
	}
	if a.GetSELinuxContext {
		parts := value.List{value.Null{}, value.Null{}, value.Null{}}
		if label := fsattr.Label(info.Path); label != "" {
			parts = value.Texts(strings.SplitN(label, ":", 4))
		}
		values.Set("selinux_context", parts)
	}
	return context.Cause(ctx)
}

// contentType starts the file program only when the answer depends on the content.
func contentType(ctx context.Context, node *module.Node, path string) (mimetype, charset string) {
	switch info, _ := fsattr.Observe(path); {
	case info.State() == fsattr.Directory:
		return "inode/directory", "binary"
	case info.State() == fsattr.Link:
		return "inode/symlink", "binary"
	}
	exit, err := node.Run(ctx,
		module.Command{Argv: []string{"file", "--brief", "--mime-type", "--mime-encoding", "--", path}})
	mimetype, charset, found := strings.Cut(strings.TrimSpace(string(exit.Stdout)), "; charset=")
	if err != nil || !found {
		return "unknown", "unknown"
	}
	return mimetype, charset
}
