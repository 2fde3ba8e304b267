package services

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/account"
	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// jobMarker precedes the name of a job, so that a table which Ansible wrote is understood.
const jobMarker = "#Ansible: "

type cronArgs struct {
	Name         string  `arg:"name,required" doc:"What identifies the job, or with env the variable's name."`
	Job          *string `arg:"job" alias:"value" doc:"The command, or with env the variable's value."`
	State        string  `arg:"state" default:"present" choices:"absent,present" doc:"Whether it must be there."`
	User         string  `arg:"user" doc:"Whose job it is. Left out, the task's own user's."`
	CronFile     string  `arg:"cron_file,path" doc:"A file to use instead of the user's table. A relative name is in /etc/cron.d."`
	Minute       string  `arg:"minute" default:"*" doc:"The minutes at which it runs."`
	Hour         string  `arg:"hour" default:"*" doc:"The hours."`
	Day          string  `arg:"day" alias:"dom" default:"*" doc:"The days of the month."`
	Month        string  `arg:"month" default:"*" doc:"The months."`
	Weekday      string  `arg:"weekday" alias:"dow" default:"*" doc:"The days of the week."`
	SpecialTime  string  `arg:"special_time" choices:"annually,daily,hourly,monthly,reboot,weekly,yearly" doc:"A schedule by name, instead of those five."`
	Disabled     bool    `arg:"disabled" default:"false" doc:"Keep the job as a comment."`
	Env          bool    `arg:"env" default:"false" doc:"Manage a variable instead of a job."`
	InsertAfter  string  `arg:"insertafter" exclusive:"anchor" doc:"The variable that a new one follows."`
	InsertBefore string  `arg:"insertbefore" exclusive:"anchor" doc:"The variable that a new one precedes."`
	Backup       bool    `arg:"backup" default:"false" doc:"Save the old table in a temporary file."`
}

func cron() module.Module {
	return module.New("cron", planCron).Documented(module.Doc{
		Summary:  "Add, change or remove a job or a variable in a cron table.",
		Examples: "- cron: {name: prune, hour: 3, minute: 10, job: /usr/local/bin/prune}\n",
		Returns: []module.Return{
			returns.Doc("jobs", value.TypeList, "The names of the table's jobs."),
			returns.Doc("envs", value.TypeList, "The names of its variables."),
			returns.Text("backup_file", "Where the old table was saved."),
		},
	})
}

func (a cronArgs) schedule() string {
	return strings.Join([]string{a.Minute, a.Hour, a.Day, a.Month, a.Weekday}, " ")
}

func (a cronArgs) check() error {
	switch present := a.State == "present"; {
	case present && a.Job == nil:
		return errors.New("job is needed unless state is absent")
	case present && a.CronFile != "" && a.User == "" && !a.Env:
		return errors.New("a job in cron_file needs a user")
	case a.SpecialTime != "" && a.schedule() != "* * * * *":
		return errors.New("give either special_time or a time and date, not both")
	case !a.Env && a.InsertAfter+a.InsertBefore != "":
		return errors.New("insertafter and insertbefore are only for env")
	case a.Env && strings.ContainsAny(a.Name, " ="):
		return fmt.Errorf("%q is not the name of a variable", a.Name)
	case filepath.Clean(a.CronFile) == "/etc/crontab":
		return errors.New("/etc/crontab belongs to the system; name a file in /etc/cron.d")
	case present:
		if err := runcmd.OneLine("job", strings.Trim(*a.Job, "\r\n")); err != nil {
			return err
		}
	}
	return cmp.Or(runcmd.OneLine("name", a.Name), runcmd.OneLine("the schedule", a.schedule()),
		runcmd.Operands("user", a.User))
}

func planCron(ctx context.Context, node *module.Node, args cronArgs) (plan module.Plan, err error) {
	if err := args.check(); err != nil {
		return plan, err
	}
	before, write, err := args.table(ctx, node)
	if err != nil {
		return plan, err
	}
	lines, err := args.edit(conffile.Lines(before))
	if err != nil {
		return plan, err
	}
	var jobs, variables []string
	for _, line := range lines {
		if name, marked := strings.CutPrefix(line, jobMarker); marked {
			jobs = append(jobs, name)
		} else if name, _, found := strings.Cut(line, "="); found && !strings.ContainsAny(name, " \t#") {
			variables = append(variables, name)
		}
	}
	values := value.NewMap(3).Set("jobs", value.Texts(jobs)).Set("envs", value.Texts(variables))
	if args.CronFile != "" {
		values.Set("cron_file", value.Text(args.CronFile))
	}
	plan = plan.Returning(values)
	if slices.Equal(lines, conffile.Lines(before)) {
		return plan, nil
	}
	if args.Backup {
		plan = plan.And(module.Change("back up the table").By(func(context.Context) error {
			file, err := os.CreateTemp("", "crontab")
			if err != nil {
				return err
			}
			values.Set("backup_file", value.Text(file.Name()))
			_, err = file.WriteString(before)
			return errors.Join(err, file.Close())
		}))
	}
	change, err := write(lines)
	return plan.And(change), err
}

// table returns the text of the table, and what plans its replacement.
func (a cronArgs) table(ctx context.Context, node *module.Node) (string, func([]string) (module.Plan, error), error) {
	if path := a.CronFile; path != "" {
		if !filepath.IsAbs(path) {
			path = filepath.Join("/etc/cron.d", path)
		}
		file, err := conffile.Edit(ctx, node, path)
		if err != nil {
			return "", nil, err
		}
		return file.Text, func(lines []string) (module.Plan, error) {
			if strings.TrimSpace(conffile.Join(lines)) == "" {
				return file.Remove(), nil
			}
			return file.Write(ctx, conffile.Join(lines), policyLabel())
		}, nil
	}
	own := account.Users.Name(ctx, node, os.Geteuid())
	user := cmp.Or(a.User, own)
	if _, exists := account.Users.ByName(ctx, node, user); !exists {
		return "", nil, &module.Missing{
			Err:       fmt.Errorf("there is no user %s", user),
			What:      "user " + user,
			Then:      "change the cron table of " + user,
			Tolerated: true,
		}
	}
	if err := node.Lock(ctx, "/var/spool/cron/"+user); err != nil {
		return "", nil, err
	}
	crontab := func(last string) []string {
		return slices.Concat([]string{"crontab"}, runcmd.Flag(user != own, "-u", user), []string{last})
	}
	listed, err := runcmd.Try(ctx, node, crontab("-l")...)
	if err == nil && !strings.Contains(listed.Stderr, "no crontab") &&
		!strings.Contains(listed.Stderr, "No such file") {
		err = listed.Err() // A table that could not be read must not be replaced.
	}
	listed.Stdout = withoutHeader(listed.Stdout)
	return listed.Stdout, func(lines []string) (module.Plan, error) {
		return module.Change("change the cron table of %s", user).
				By(runcmd.Feed(node, conffile.Join(lines), crontab("-")...)).
				Showing(conffile.Diff("crontab of "+user, listed.Stdout, conffile.Join(lines))),
			nil
	}, err
}

// policyLabel asks for the label that the policy gives a path. cron passes over a table that has another.
func policyLabel() fsattr.Args {
	const policy = "_default"
	return fsattr.Args{SEUser: policy, SERole: policy, SEType: policy, SELevel: policy}
}

// crontabHeader is what some crontab programs put before a table at each installation, and then list with it.
var crontabHeader = regexp.MustCompile(
	`\A# DO NOT EDIT THIS FILE - edit the master and reinstall\.\n(# \(.*installed on.*\)\n)?(# \(.*version.*\)\n)?`)

func withoutHeader(table string) string { return crontabHeader.ReplaceAllString(table, "") }

func (a cronArgs) edit(lines []string) ([]string, error) {
	if a.Env {
		return a.editVariable(lines)
	}
	var entry []string
	if a.State == "present" {
		when := either(a.SpecialTime != "", "@"+a.SpecialTime, a.schedule())
		entry = []string{
			jobMarker + a.Name,
			either(a.Disabled, "#", "") + when + either(a.CronFile != "", " "+a.User, "") + " " +
				strings.Trim(*a.Job, "\r\n"),
		}
	}
	if at := slices.Index(lines, jobMarker+a.Name); at >= 0 {
		return slices.Replace(lines, at, min(at+2, len(lines)), entry...), nil
	}
	if entry != nil { // The same job, written by hand, is adopted instead of doubled.
		if at := slices.Index(lines, entry[1]); at == 0 || at > 0 && !strings.HasPrefix(lines[at-1], jobMarker) {
			return slices.Insert(lines, at, entry[0]), nil
		}
	}
	return append(lines, entry...), nil
}

func (a cronArgs) editVariable(lines []string) ([]string, error) {
	sets := func(name string) func(string) bool {
		return func(line string) bool { return strings.HasPrefix(line, name+"=") }
	}
	if a.State == "absent" {
		return slices.DeleteFunc(lines, sets(a.Name)), nil
	}
	line := a.Name + `="` + strings.Trim(*a.Job, "\r\n") + `"`
	if at := slices.IndexFunc(lines, sets(a.Name)); at >= 0 {
		return slices.Replace(lines, at, at+1, line), nil
	}
	at := 0
	if anchor := a.InsertAfter + a.InsertBefore; anchor != "" {
		at = slices.IndexFunc(lines, sets(anchor))
		if at < 0 {
			return nil, fmt.Errorf("the table has no variable %s", anchor)
		} else if a.InsertAfter != "" {
			at++
		}
	}
	return slices.Insert(lines, at, line), nil
}
