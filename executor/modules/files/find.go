package files

import (
	"context"
	"errors"
	"os"
	"slices"
	"syscall"

	"github.com/musterfleet/muster/executor/modules/internal/account"
	"github.com/musterfleet/muster/executor/modules/internal/checksum"
	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type findArgs struct {
	Paths             []string    `arg:"paths,required,path" alias:"name,path" doc:"The directories to search."`
	Patterns          []string    `arg:"patterns" alias:"pattern" doc:"Shell patterns, of which a base name must match one."`
	Excludes          []string    `arg:"excludes" alias:"exclude" doc:"Patterns of base names to leave out."`
	UseRegex          bool        `arg:"use_regex" default:"false" doc:"Read patterns and excludes as Python regular expressions, which match from the start of a name."`
	Contains          *string     `arg:"contains" doc:"A regular expression that must match at the start of a line of the file."`
	ReadWholeFile     bool        `arg:"read_whole_file" default:"false" doc:"Look for contains anywhere in the whole text, of at most 64 MiB."`
	Encoding          string      `arg:"encoding" default:"utf-8" doc:"The character set in which contains reads files."`
	FileType          string      `arg:"file_type" default:"file" choices:"any,directory,file,link" doc:"What to find."`
	Age               string      `arg:"age" doc:"At least this old, or with a minus sign at most. The units are s, m, h, d and w."`
	AgeStamp          string      `arg:"age_stamp" default:"mtime" choices:"atime,ctime,mtime" doc:"The time that age goes by."`
	Size              string      `arg:"size" doc:"At least this large, or with a minus sign at most. The units are b, k, m, g and t."`
	Mode              fsattr.Mode `arg:"mode" doc:"The permissions that it must have, in octal or symbolic form."`
	ExactMode         bool        `arg:"exact_mode" default:"true" doc:"When false, any one of the bits of mode is enough."`
	Hidden            bool        `arg:"hidden" default:"false" doc:"Also find names that start with a dot."`
	Recurse           bool        `arg:"recurse" default:"false" doc:"Search the directories beneath too."`
	Depth             int         `arg:"depth" doc:"With recurse, how many levels to search."`
	Follow            bool        `arg:"follow" default:"false" doc:"Search in the directories that links point to."`
	Limit             *int        `arg:"limit" doc:"Stop after this many matches."`
	GetChecksum       bool        `arg:"get_checksum" default:"false" doc:"Compute the checksum of each regular file."`
	ChecksumAlgorithm string      `arg:"checksum_algorithm" alias:"checksum,checksum_algo" default:"sha1" choices:"md5,sha1,sha224,sha256,sha384,sha512" doc:"The kind of checksum."`
}

// Find returns the find module.
func Find() module.Module {
	return module.New("find", planFind).Documented(module.Doc{
		Summary: "List the files that meet all of the given conditions.",
		Examples: `- find: {paths: /var/log/app, patterns: "*.gz", age: 4w}
  register: old
- file: {path: "{{ item.path }}", state: absent}
  loop: "{{ old.files }}"
`,
		Returns: []module.Return{
			{Name: "files", Type: value.TypeList, Doc: "What was found, each described as stat does."},
			{Name: "matched", Type: value.TypeInt, Doc: "How many were found."},
			{Name: "examined", Type: value.TypeInt, Doc: "How many were looked at."},
			{
				Name: "skipped_paths",
				Type: value.TypeMap,
				Doc:  "The paths that could not be read, each with the reason.",
			},
		},
		ReadOnly: true,
	})
}

// search is one call of the find module.
type search struct {
	*findFilter
	node  *module.Node
	found value.List
	// top is the one of paths that is being searched.
	top      string
	examined int
	skipped  *value.Map
	// names remembers accounts, which are few among many files.
	names map[accountKey]value.Text
}

type accountKey struct {
	database account.Database
	id       uint32
}

var errEnough = errors.New("enough")

func planFind(ctx context.Context, node *module.Node, args findArgs) (plan module.Plan, err error) {
	s := &search{node: node, found: value.List{}, skipped: &value.Map{}, names: map[accountKey]value.Text{}}
	s.findFilter, err = newFindFilter(args)
	if err != nil {
		return plan, err
	}
	message := "All paths examined"
	for _, path := range args.Paths {
		s.top = path
		top, err := fsattr.ObserveTarget(path)
		if err != nil || top.State() != fsattr.Directory {
			s.skip(path, errors.New("'"+path+"' is not a directory"))
		} else if err := s.directory(ctx, path, []fsattr.Info{top}); errors.Is(err, errEnough) {
			message = "Limit of matches reached"
			break
		} else if err != nil {
			return plan, err
		}
	}
	if s.skipped.Len() > 0 {
		message = "Not all paths examined, check warnings for details"
	}
	return plan.Returning(value.NewMap(5).Set("files", s.found).Set("matched", value.Int(len(s.found))).
		Set("examined", value.Int(s.examined)).Set("skipped_paths", s.skipped).Set("msg", value.Text(message))), nil
}

func (s *search) skip(path string, reason error) {
	if errors.Is(reason, syscall.EACCES) { // Playbooks match on Python's words.
		reason = failure("[Errno 13] Permission denied: '%s'", path)
	}
	s.skipped.Set(path, value.Text(reason.Error()))
	s.node.Warn("Skipped '%s' path due to this access issue: %v", path, reason)
}

// directory searches the last of trail, which holds the directories that lead to it. Results call it path.
func (s *search) directory(ctx context.Context, path string, trail []fsattr.Info) error {
	dir, err := trail[len(trail)-1].OpenDir()
	tooDeep := s.Depth > 0 && len(trail) > s.Depth
	if err != nil {
		if !tooDeep {
			s.skip(path, err)
		}
		return nil
	}
	defer dir.Close()
	dir.Path = path
	names, err := dir.Names()
	s.examined += len(names)
	if tooDeep { // Ansible counts one level more than it searches.
		return nil
	}
	if err != nil {
		s.skip(path, err)
	}
	type subdirectory struct {
		path string
		info fsattr.Info
	}
	var beneath []subdirectory
	for _, name := range names {
		info, err := dir.Observe(name)
		if err == nil && info.Exists() {
			err = s.consider(ctx, name, info)
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.As(err, new(undecodable)):
			s.skip(s.top, err)
		case err != nil && !os.IsPermission(err) && !os.IsNotExist(err):
			return err
		case err != nil:
			s.skip(info.Path, err)
		}
		target := info
		if s.Follow {
			target, _ = info.Target() // A loop of links leads to no directory.
		}
		if target.State() == fsattr.Directory && !slices.ContainsFunc(trail, target.Same) {
			beneath = append(beneath, subdirectory{info.Path, target})
		}
	}
	if !s.Recurse {
		return nil
	}
	for _, sub := range beneath {
		if err := s.directory(ctx, sub.path, append(trail, sub.info)); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) consider(ctx context.Context, name string, info fsattr.Info) error {
	if wanted, err := s.accepts(ctx, name, info); !wanted || err != nil {
		return err
	}
	values := describeInode(info).Set("pw_name", s.name(ctx, account.Users, info.Uid)).
		Set("gr_name", s.name(ctx, account.Groups, info.Gid))
	for _, name := range []string{
		"exists", "blocks", "block_size", "device_type", "readable", "writeable", "executable",
	} {
		values.Delete(name)
	}
	if s.GetChecksum && isRegular(info) {
		sum, err := checksum.Of(ctx, s.ChecksumAlgorithm, replace.FromObserved(info))
		if err != nil {
			return err
		}
		values.Set("checksum", value.Text(sum))
	}
	s.found = append(s.found, values)
	if s.Limit != nil && len(s.found) == *s.Limit {
		return errEnough
	}
	return nil
}

func (s *search) name(ctx context.Context, database account.Database, id uint32) value.Text {
	name, known := s.names[accountKey{database, id}]
	if !known {
		entry, _ := database.ByID(ctx, s.node, int(id))
		name = value.Text(entry.Name)
		s.names[accountKey{database, id}] = name
	}
	return name
}
