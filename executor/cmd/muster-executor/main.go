// Command muster-executor runs modules on a node. muster uploads and starts it
// over SSH, or it joins a server and stays connected.
package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/musterfleet/muster/executor"
)

const usage = `muster-executor runs muster's tasks on a node.

  muster-executor join --server HOST:PORT --token-file FILE   enrol with a server, and stay connected
  muster-executor agent                                       connect a node that has joined before

Each takes --help. For SSH and local runs, put this program beside muster, which starts it.`

func main() {
	endProfile := executor.Profile()
	handled, err := executor.Main(os.Args[1:])
	endProfile()
	if !handled {
		if len(os.Args) == 2 && slices.Contains([]string{"--help", "-h", "help"}, os.Args[1]) {
			fmt.Println(usage)
			return
		}
		fmt.Fprintln(os.Stderr, usage)
		os.Exit(2)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "muster-executor:", err)
		os.Exit(1)
	}
}
