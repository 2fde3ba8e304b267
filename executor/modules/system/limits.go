package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type limitsArgs struct {
	Domain  string `arg:"domain,required" doc:"A user, @group, * or a range of ids."`
	Type    string `arg:"limit_type,required" choices:"soft,hard,-" doc:"The kind of limit. A dash is both."`
	Item    string `arg:"limit_item,required" choices:"core,data,fsize,memlock,nofile,rss,stack,cpu,nproc,as,maxlogins,maxsyslogins,priority,locks,sigpending,msgqueue,nice,rtprio,chroot" doc:"What is limited."`
	Value   string `arg:"value,required" doc:"A number, or unlimited, infinity or -1. nice and priority go from -20 to 19."`
	UseMax  bool   `arg:"use_max" default:"false" doc:"Keep a higher value that is there."`
	UseMin  bool   `arg:"use_min" default:"false" doc:"Keep a lower value that is there."`
	Comment string `arg:"comment" doc:"A comment for the line, if it is written."`
	Dest    string `arg:"dest" default:"/etc/security/limits.conf" doc:"The file."`
	Backup  bool   `arg:"backup" default:"false" doc:"Keep the old file beside the new."`
}

func pamLimits() module.Module {
	return module.New("pam_limits", planLimits).Documented(module.Doc{
		Summary:  "Set a limit on the resources of logins, in limits.conf.",
		Examples: "- pam_limits: {domain: postgres, limit_type: soft, limit_item: nofile, value: 65536}\n",
		Returns: []module.Return{
			returns.Text("msg", "The line."),
			returns.Text("backup_file", "Where the old file was saved, if it was changed."),
		},
	})
}

// rank reads a value of the task's item, as a number that orders it among others.
func (a limitsArgs) rank(text string) (float64, error) {
	refusal := func(rule string) error {
		const message = "Value of '%s' for item '%s' is invalid. Value must %s. See limits.conf(5)."
		return &module.Failure{Message: fmt.Sprintf(message, text, a.Item, rule)}
	}
	if a.Item == "nice" || a.Item == "priority" {
		number, err := strconv.Atoi(text)
		if err != nil || number < -20 || number > 19 {
			return 0, refusal("be a number in the range -20 to 19 inclusive")
		}
		return float64(number), nil
	}
	if text == "unlimited" || text == "infinity" || text == "-1" {
		return math.Inf(1), nil
	}
	if a.Item == "chroot" && filepath.IsAbs(text) {
		return 0, nil
	}
	if text == "" || strings.Trim(text, "0123456789") != "" {
		return 0, refusal("be a number from 0 up, or for no limit unlimited, infinity or -1")
	}
	return strconv.ParseFloat(text, 64)
}

// keeps reports whether a value that is in the file may stay.
func (a limitsArgs) keeps(old string) bool {
	oldRank, err := a.rank(old)
	wanted, _ := a.rank(a.Value) // It has been checked.
	return old == a.Value || err == nil && (a.UseMax && oldRank >= wanted || a.UseMin && oldRank <= wanted)
}

func (a limitsArgs) line(oldComment string) string {
	line := strings.Join([]string{a.Domain, a.Type, a.Item, a.Value}, "\t")
	if comment := cmp.Or(a.Comment, oldComment); comment != "" {
		line += "\t#" + comment
	}
	return line
}

// edit also returns the line that sets the limit.
func (a limitsArgs) edit(lines []string) (edited []string, own string) {
	for i, line := range lines {
		setting, comment, _ := strings.Cut(line, "#")
		fields := strings.Fields(setting)
		if len(fields) != 4 || !slices.Equal(fields[:3], []string{a.Domain, a.Type, a.Item}) {
			continue
		}
		if !a.keeps(fields[3]) {
			lines[i] = a.line(comment)
		}
		own = lines[i]
	}
	if own == "" {
		own = a.line("")
		lines = append(lines, own)
	}
	return lines, own
}

func (a limitsArgs) check() error {
	if a.UseMax && a.UseMin {
		return &module.Failure{Message: "Cannot use use_min and use_max at the same time."}
	}
	if _, err := a.rank(a.Value); err != nil {
		return err
	}
	if a.Domain == "" || strings.ContainsAny(a.Domain+a.Value, " \t#") {
		return errors.New("domain and value must be one word each, since limits.conf has no way to quote")
	}
	return runcmd.OneLine("domain, value and comment", a.Domain, a.Value, a.Comment)
}

func planLimits(ctx context.Context, node *module.Node, args limitsArgs) (plan module.Plan, err error) {
	args.Domain = strings.TrimSpace(args.Domain)
	args.Comment = strings.TrimRight(args.Comment, "\n") // A folded string in YAML ends with a line break.
	if err := args.check(); err != nil {
		return plan, err
	}
	file, err := conffile.Edit(ctx, node, args.Dest)
	if err != nil {
		return plan, err
	}
	if dir := filepath.Dir(args.Dest); !conffile.Exists(dir) {
		return plan, &module.Missing{
			Err:  fmt.Errorf("directory %s is not writable (check presence, access rights, use sudo)", dir),
			Path: dir,
			What: "directory " + dir,
			Then: "create file " + args.Dest,
		}
	}
	file.Backup = args.Backup
	lines, own := args.edit(conffile.Lines(file.Text))
	plan, err = file.WriteLines(ctx, lines)
	after := file.Text
	if plan.Changes() {
		after = conffile.Join(lines)
	}
	plan = plan.ReturningDiff(func(bool, value.List) value.Value {
		return returns.Texts("before", file.Text, "after", after)
	})
	return plan.Reporting(func(bool) (*value.Map, error) {
		values := returns.Texts("msg", own+"\n")
		if args.Backup {
			values.Set("backup_file", value.Text(file.BackupPath))
		}
		return values, nil
	}), err
}
