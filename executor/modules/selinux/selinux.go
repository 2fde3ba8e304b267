// Package selinux holds the modules that set SELinux's mode, booleans and rules for labels.
package selinux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// All returns the modules of this family.
func All() []module.Module {
	return []module.Module{selinux(), seboolean(), sefcontext()}
}

const (
	configDir    = "/etc/selinux/"
	systemConfig = configDir + "config"
	kernelDir    = "/sys/fs/selinux/"
)

type selinuxArgs struct {
	State             string `arg:"state,required" choices:"enforcing,permissive,disabled" doc:"The mode, now and for the next boot. To or from disabled takes a reboot."`
	Policy            string `arg:"policy" doc:"The policy, such as targeted. It is needed unless state is disabled."`
	ConfigFile        string `arg:"configfile" alias:"conf,file" default:"/etc/selinux/config" doc:"The file that holds both."`
	UpdateKernelParam bool   `arg:"update_kernel_param" default:"false" doc:"Also add or remove selinux=0 on the kernel's command line, with grubby."`
}

func selinux() module.Module {
	return module.New("selinux", planSELinux).Documented(module.Doc{
		Summary:  "Set the mode and the policy of SELinux.",
		Examples: "- selinux: {policy: targeted, state: enforcing}\n",
		Returns: []module.Return{
			returns.Doc("reboot_required", value.TypeBool, "Whether the mode takes effect only after a reboot."),
			returns.Text("msg", "What changed."),
			returns.Text("configfile", "The file."),
			returns.Text("policy", "The policy."),
			returns.Text("state", "As given."),
		},
	})
}

// variable returns the first setting of a name in SELinux's configuration.
func variable(lines []string, name string) string {
	for _, line := range lines {
		if setting, found := strings.CutPrefix(line, name+"="); found {
			return strings.TrimSpace(setting)
		}
	}
	return ""
}

func setVariable(lines []string, name, setting string) []string {
	if variable(lines, name) == setting {
		return lines
	}
	found := false
	for i, line := range lines {
		if strings.HasPrefix(line, name+"=") {
			lines[i] = name + "=" + setting
			found = true
		}
	}
	if !found {
		lines = append(lines, name+"="+setting)
	}
	return lines
}

// systemPolicy names the policy that SELinux's own tools work on.
func systemPolicy() string {
	return cmp.Or(variable(conffile.LinesOf(systemConfig), "SELINUXTYPE"), "targeted")
}

func requireEnabled(ignored bool) error {
	if ignored || fsattr.SELinuxEnabled() {
		return nil
	}
	return &module.Failure{Message: "SELinux is disabled on this host."}
}

// tellKernel writes 1 or 0 to a file of SELinux's file system.
func tellKernel(name string, on bool) error {
	digit := "0"
	if on {
		digit = "1"
	}
	return os.WriteFile(kernelDir+name, []byte(digit), 0o600)
}

func runningMode() string {
	if !fsattr.SELinuxEnabled() {
		return "disabled"
	}
	if slices.Equal(conffile.LinesOf(kernelDir+"enforce"), []string{"1"}) {
		return "enforcing"
	}
	return "permissive"
}

// modeTask is one call of the module selinux.
type modeTask struct {
	selinuxArgs
	node           *module.Node
	messages       []string
	rebootRequired bool
}

func (t *modeTask) note(what, before, after string) {
	t.messages = append(t.messages, fmt.Sprintf("%s changed from '%s' to '%s'", what, cmp.Or(before, "None"), after))
}

func planSELinux(ctx context.Context, node *module.Node, args selinuxArgs) (plan module.Plan, err error) {
	file, err := conffile.Edit(ctx, node, args.ConfigFile)
	if err != nil {
		return plan, err
	}
	if !file.Old.Exists() {
		return plan, &module.Missing{
			Err: &module.Failure{
				Message: "Unable to find file " + args.ConfigFile,
				Values:  returns.Texts("details", "Install the package that holds SELinux's policy."),
			},
			Path: args.ConfigFile,
			What: "file " + args.ConfigFile,
			Then: "make SELinux " + args.State,
		}
	}
	if args.Policy == "" && args.State != "disabled" {
		return plan, &module.Failure{Message: "Policy is required if state is not 'disabled'"}
	}
	t := &modeTask{selinuxArgs: args, node: node}
	lines, err := t.setPolicy(conffile.Lines(file.Text))
	if err != nil {
		return plan, err
	}
	running := t.planRunningMode()
	if saved := variable(lines, "SELINUX"); saved != args.State {
		t.note("Config SELinux state", saved, args.State)
	}
	write, err := file.WriteLines(ctx, setVariable(lines, "SELINUX", args.State))
	if err != nil {
		return plan, err
	}
	boot, err := t.planKernelParameter(ctx)
	values := returns.Texts("msg", strings.Join(t.messages, ", "), "configfile", args.ConfigFile, "state", args.State,
		"policy", variable(lines, "SELINUXTYPE"))
	values.Set("reboot_required", value.Bool(t.rebootRequired))
	return write.And(running, boot).Returning(values), err
}

func (t *modeTask) setPolicy(lines []string) ([]string, error) {
	saved := variable(lines, "SELINUXTYPE")
	if t.Policy == "" || t.Policy == saved {
		return lines, nil
	}
	if err := runcmd.FileName("policy", t.Policy); err != nil {
		return nil, err
	}
	if !conffile.Exists(configDir + t.Policy + "/policy") {
		return nil, &module.Missing{
			Err:       &module.Failure{Message: fmt.Sprintf("Policy %s does not exist in %s", t.Policy, configDir)},
			What:      "policy " + t.Policy,
			Then:      "change the content of " + t.ConfigFile,
			Tolerated: true,
		}
	}
	if current := systemPolicy(); current != t.Policy {
		t.note("Running SELinux policy", current, t.Policy)
	}
	t.note("SELinux policy configuration in '"+t.ConfigFile+"'", saved, t.Policy)
	return setVariable(lines, "SELINUXTYPE", t.Policy), nil
}

func (t *modeTask) planRunningMode() module.Plan {
	running := runningMode()
	if running == t.State {
		return module.Plan{}
	}
	mode := t.State
	t.rebootRequired = running == "disabled" || t.State == "disabled"
	switch {
	case running == "disabled":
		t.node.Warn("Reboot is required to set SELinux state to '%s'", t.State)
		return module.Plan{}
	case t.State == "disabled" && running == "permissive":
		t.node.Warn("SELinux state change will take effect next reboot")
		return module.Plan{}
	case t.State == "disabled":
		t.node.Warn("SELinux state temporarily changed from 'enforcing' to 'permissive'. " +
			"State change will take effect next reboot.")
		mode = "permissive"
	default:
		t.note("SELinux state", running, t.State)
	}
	return module.Change("make SELinux %s", mode).
		By(func(context.Context) error { return tellKernel("enforce", mode == "enforcing") })
}

func (t *modeTask) planKernelParameter(ctx context.Context) (module.Plan, error) {
	if !t.UpdateKernelParam {
		return module.Plan{}, nil
	}
	if !runcmd.Has(t.node, "grubby") {
		return module.Plan{}, &module.Missing{
			Err:  errors.New("'grubby' command not found on host"),
			What: "program grubby",
			Then: "change the kernel's command line",
		}
	}
	entries, err := runcmd.Output(ctx, t.node, "grubby", "--info=ALL")
	if err != nil {
		return module.Plan{}, err
	}
	wanted := "enabled"
	option := "--remove-args"
	if t.State == "disabled" {
		wanted = "disabled"
		option = "--args"
	}
	current := stateAtBoot(entries)
	if current == wanted {
		return module.Plan{}, nil
	}
	t.note("Kernel SELinux state", current, wanted)
	return module.Change("have the kernel boot with SELinux %s", wanted).
		By(runcmd.Step(t.node, "grubby", "--update-kernel=ALL", option, "selinux=0")), nil
}

// stateAtBoot reads grubby's list of kernels.
func stateAtBoot(entries string) string {
	var states []string
	for _, line := range conffile.Lines(entries) {
		words, found := strings.CutPrefix(line, "args=")
		if !found {
			continue
		}
		state := "enabled"
		if slices.Contains(strings.Fields(strings.Trim(words, `"`)), "selinux=0") {
			state = "disabled"
		}
		states = append(states, state)
	}
	if states = slices.Compact(states); len(states) != 1 {
		return "<inconsistent>"
	}
	return states[0]
}
