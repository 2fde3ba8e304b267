// Command muster-executor runs modules on a node. muster uploads and starts it.
package main

import (
	"fmt"
	"os"

	"github.com/musterfleet/muster/executor"
)

func main() {
	handled, err := executor.Main(os.Args[1:])
	if !handled {
		fmt.Fprintln(os.Stderr, "muster-executor is started by muster. Put it beside the muster binary, and use `muster run`.")
		os.Exit(2)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "muster-executor:", err)
		os.Exit(1)
	}
}
