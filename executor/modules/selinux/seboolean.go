package selinux

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type sebooleanArgs struct {
	Name               string `arg:"name,required" doc:"The boolean."`
	State              bool   `arg:"state,required" doc:"Its value."`
	Persistent         bool   `arg:"persistent" default:"false" doc:"Also keep the value for the next boot."`
	IgnoreSELinuxState bool   `arg:"ignore_selinux_state" default:"false" doc:"Go on where SELinux is not running, as in a chroot."`
}

func seboolean() module.Module {
	return module.New("seboolean", planBoolean).Documented(module.Doc{
		Summary:  "Turn a boolean of SELinux's policy on or off.",
		Examples: "- seboolean: {name: httpd_can_network_connect, state: true, persistent: true}\n",
		Returns: []module.Return{
			returns.Text("name", "As given."),
			returns.Doc("state", value.TypeBool, "As given."),
			returns.Doc("persistent", value.TypeBool, "As given."),
		},
	})
}

func planBoolean(ctx context.Context, node *module.Node, args sebooleanArgs) (plan module.Plan, err error) {
	if err := requireEnabled(args.IgnoreSELinuxState); err != nil {
		return plan, err
	}
	if err := runcmd.FileName("name", args.Name); err != nil {
		return plan, err
	}
	if err := node.Lock(ctx, configDir); err != nil {
		return plan, err
	}
	name := args.Name
	if renamed, found := readPairs(configDir + systemPolicy() + "/booleans.subs_dist")[name]; found {
		name = renamed
	}
	word := "off"
	if args.State {
		word = "on"
	}
	undefined := &module.Missing{What: "boolean " + name, Then: "turn " + name + " " + word}
	if args.Persistent {
		policy, err := readPolicy()
		if err != nil {
			return plan, err
		}
		saved, defined := booleanIn(policy, name)
		if !defined {
			undefined.Err = fmt.Errorf("SELinux boolean %s is not defined in persistent policy", name)
			return plan, undefined
		}
		if saved != args.State {
			// Without a reload, which would be slow and is not needed for one boolean.
			plan = module.Change("turn %s %s for the next boot", name, word).
				By(runcmd.Step(node, "setsebool", "-P", "-N", name, word))
		}
	}
	if fsattr.SELinuxEnabled() {
		activeAndPending, err := os.ReadFile(kernelDir + "booleans/" + name)
		if err != nil {
			undefined.Err = &module.Failure{Message: "Failed to determine current state for boolean " + name}
			return plan, undefined
		}
		if bytes.HasPrefix(activeAndPending, []byte("1")) != args.State {
			plan = plan.And(module.Change("turn %s %s", name, word).
				By(func(context.Context) error { return setActive(name, args.State) }))
		}
	}
	values := returns.Texts("name", args.Name)
	values.Set("state", value.Bool(args.State))
	values.Set("persistent", value.Bool(args.Persistent))
	return plan.Returning(values), nil
}

func setActive(name string, on bool) error {
	if err := tellKernel("booleans/"+name, on); err != nil {
		return err
	}
	return tellKernel("commit_pending_bools", true)
}

// readPairs reads a file of substitutions, which has a name and its replacement on each line.
func readPairs(path string) map[string]string {
	pairs := map[string]string{}
	for _, line := range conffile.LinesOf(path) {
		if fields := strings.Fields(line); len(fields) == 2 && !strings.HasPrefix(fields[0], "#") {
			pairs[fields[0]] = fields[1]
		}
	}
	return pairs
}

// readPolicy returns the compiled policy that the next boot will load, which is that of the latest format.
func readPolicy() ([]byte, error) {
	dir := configDir + systemPolicy() + "/policy"
	paths, _ := filepath.Glob(dir + "/policy.[0-9][0-9]")
	if len(paths) == 0 {
		return nil, &module.Missing{
			Err:  fmt.Errorf("%s holds no policy; install the package that has one", dir),
			What: "a policy for SELinux",
			Then: "set a boolean",
		}
	}
	return os.ReadFile(slices.Max(paths))
}

// booleanIn finds a boolean in a compiled policy. The only tool that would tell is semanage, which many nodes lack.
// A boolean's record is its number, its value and the length of its name, in 32 bits each, and then the name.
func booleanIn(policy []byte, name string) (on, defined bool) {
	const wordSize = 4
	tail := append(binary.LittleEndian.AppendUint32(nil, uint32(len(name))), name...)
	for from := 2 * wordSize; from < len(policy); from++ {
		offset := bytes.Index(policy[from:], tail)
		if offset < 0 {
			break
		}
		from += offset
		number := binary.LittleEndian.Uint32(policy[from-2*wordSize:])
		state := binary.LittleEndian.Uint32(policy[from-wordSize:])
		const mostBooleans = 1 << 16
		if state <= 1 && number > 0 && number < mostBooleans {
			return state == 1, true
		}
	}
	return false, false
}
