package actions

import (
	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type importTasksArgs struct {
	File string `arg:"file,required,freeform" doc:"A file that holds a list of tasks."`
}

type includeTasksArgs struct {
	importTasksArgs
	Apply *value.Map `arg:"apply" doc:"Keywords for the included tasks, such as tags or become."`
}

type roleArgs struct {
	Name             string `arg:"name,required" alias:"role" doc:"The role's name or path."`
	TasksFrom        string `arg:"tasks_from" default:"main" doc:"The file under tasks/ to run."`
	VarsFrom         string `arg:"vars_from" default:"main" doc:"The file under vars/ to read."`
	DefaultsFrom     string `arg:"defaults_from" default:"main" doc:"The file under defaults/ to read."`
	HandlersFrom     string `arg:"handlers_from" default:"main" doc:"The file under handlers/ to read."`
	AllowDuplicates  bool   `arg:"allow_duplicates" default:"true" doc:"Run the role even if it has run with the same parameters."`
	RolespecValidate bool   `arg:"rolespec_validate" default:"true" doc:"Check the role's variables against its argument spec."`
}

type importRoleArgs struct {
	roleArgs
	Public bool `arg:"public" default:"true" doc:"Show the role's variables and defaults to the whole play."`
}

type includeRoleArgs struct {
	roleArgs
	Public bool       `arg:"public" default:"false" doc:"Show the role's variables and defaults to the tasks that follow."`
	Apply  *value.Map `arg:"apply" doc:"Keywords for the role's tasks, such as tags or become."`
}

type metaArgs struct {
	Verb string `arg:"verb,required,freeform" choices:"flush_handlers,end_host,end_play,end_batch,end_role,clear_facts,clear_host_errors,reset_connection,refresh_inventory,noop" doc:"What to do."`
}

func control[A any](name, summary, examples string) catalog.Entry {
	return catalog.Entry{
		Name:   name,
		Schema: value.SchemaOf[A](),
		Doc:    module.Doc{Summary: summary, Examples: examples, ReadOnly: true},
	}
}

func controlEntries() []catalog.Entry {
	return []catalog.Entry{
		control[importTasksArgs]("import_tasks",
			"Put a file's tasks here when compiling. The keywords apply to each of them.",
			"- import_tasks: install.yml\n"),
		control[includeTasksArgs]("include_tasks",
			"Run a file's tasks, chosen when the task's turn comes. It may loop.",
			"- include_tasks: \"{{ ansible_facts.os_family }}.yml\"\n"),
		control[importTasksArgs]("include",
			"The old spelling of include_tasks. Its keywords, except when, apply to each task.",
			"- include: install.yml\n"),
		control[importRoleArgs]("import_role",
			"Put a role's tasks here when compiling. The keywords apply to each of them.",
			"- import_role: {name: web}\n"),
		control[includeRoleArgs]("include_role", "Run a role, chosen when the task's turn comes. It may loop.",
			"- include_role: {name: web, tasks_from: reload}\n"),
		control[metaArgs]("meta", "Steer the run itself.", "- meta: flush_handlers\n"),
	}
}
