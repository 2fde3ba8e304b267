package agent

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/executor/internal/leftovers"
	"github.com/musterfleet/muster/proto/enrolment"
)

// The commands that [Main] takes.
const (
	JoinCommand = "join"
	RunCommand  = "agent"
)

const tokenVariable = "MUSTER_JOIN_TOKEN"

// commandsDirectory, in the data directory, lists the commands that are running.
const commandsDirectory = "commands"

// command is a parsed command line.
type command struct {
	Agent
	name, token, tokenFile string
	enrolOnly              bool
}

// Main runs the command in args, its name first, until ctx ends.
func Main(ctx context.Context, args []string, e Executor) error {
	c := command{Agent: Agent{Log: slog.New(slog.NewTextHandler(os.Stderr, nil))}}
	inherited := os.Getenv(tokenVariable)
	enrolment.ForgetTokens()
	if err := c.parse(args); errors.Is(err, flag.ErrHelp) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%w; see `muster-executor %s --help`", err, args[0])
	}
	if args[0] == JoinCommand {
		c.token = cmp.Or(c.token, inherited)
		if err := c.join(ctx); err != nil || c.enrolOnly {
			return err
		}
	}
	if _, err := readIdentity(c.Dir); err != nil {
		return err
	}
	dir, err := os.Open(c.Dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	if errors.Is(unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return fmt.Errorf("another executor is running on %s; stop it, or give this one its own --data", c.Dir)
	}
	// A node whose disk is full or read-only must still come up, to be mended.
	register, ended, err := leftovers.Open(filepath.Join(c.Dir, commandsDirectory))
	if err != nil {
		c.Log.Warn("commands cannot be listed, so a crash would leave them running", "error", err)
	} else {
		e.TrackCommands(register.Start)
	}
	if ended > 0 {
		c.Log.Warn("ended the commands that the last executor left running", "count", ended)
	}
	return c.Run(ctx, e)
}

func (c *command) parse(args []string) error {
	flags := flag.NewFlagSet("muster-executor "+args[0], flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&c.Dir, "data", defaultDir(), "the `directory` that holds this node's identity")
	flags.Func("server", "the server's `HOST:PORT`; may be repeated", func(text string) error {
		address, err := enrolment.ServerAddress(text)
		c.Servers = append(c.Servers, address)
		return err
	})
	if args[0] == JoinCommand {
		flags.StringVar(&c.tokenFile, "token-file", "",
			"read the join token from this `file`, or - for standard input (default $"+tokenVariable+")")
		flags.StringVar(&c.token, "token", "", "the join `token` itself, which other users can then see in ps")
		flags.StringVar(&c.name, "name", "", "this node's `name` (default: the one that it has, or the host name)")
		flags.BoolVar(&c.enrolOnly, "enrol-only", false, "exit once enrolled, instead of staying connected")
	}
	err := flags.Parse(args[1:])
	if errors.Is(err, flag.ErrHelp) {
		flags.SetOutput(os.Stdout)
		flags.Usage()
	} else if err == nil && flags.NArg() > 0 {
		err = errors.New("it takes flags only")
	}
	return err
}

func defaultDir() string {
	if home, err := os.UserHomeDir(); err == nil && os.Geteuid() != 0 {
		return filepath.Join(home, ".local/state/muster-executor")
	}
	return "/var/lib/muster-executor"
}

func (c *command) join(ctx context.Context) (err error) {
	if c.tokenFile != "" {
		c.token, err = enrolment.ReadToken(c.tokenFile, os.Stdin)
		if err != nil {
			return err
		}
	}
	if c.token == "" {
		return errors.New(
			"there is no join token; make one with `muster node token`, and give it with --token-file or $" +
				tokenVariable)
	}
	before, err := readIdentity(c.Dir)
	enrolled := err == nil
	if enrolled {
		c.name = cmp.Or(c.name, before.name())
		if c.Servers == nil {
			c.Servers = before.Addresses
		}
	} else if c.name == "" {
		c.name, err = os.Hostname()
		if err != nil {
			return err
		}
	}
	if err := c.Join(ctx, c.name, c.token); err != nil {
		// A container starts again with the same command, long after its token has expired.
		authority, _ := enrolment.JoinToken.Authority(c.token)
		if c.enrolOnly || !enrolled || before.Authority != authority || before.name() != c.name {
			return err
		}
		c.Log.Warn("going on with the identity from an earlier join", "cause", err)
		return nil
	}
	after, err := readIdentity(c.Dir)
	if err != nil {
		return err
	}
	if enrolled && before.name() == c.name && before.Authority == after.Authority &&
		string(before.certificate.Leaf.RawSubjectPublicKeyInfo) == string(after.certificate.Leaf.RawSubjectPublicKeyInfo) {
		fmt.Println("already enrolled as", c.name)
	} else {
		fmt.Println("joined as", c.name)
	}
	return nil
}
