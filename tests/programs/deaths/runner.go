// Runs a command through raw system calls, after a fault that Go's own handler turns into a panic.
// With "kill" first, it kills the command once that has made the file `id`.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"time"
)

func fault() {
	defer func() { fmt.Println("recovered:", recover() != nil) }()
	var nowhere *int
	fmt.Println(*nowhere)
}

func main() {
	fault()
	child := exec.Command(os.Args[2], os.Args[3:]...)
	if child.Start() != nil {
		os.Exit(1)
	}
	for os.Args[1] == "kill" {
		if _, missing := os.Stat("id"); missing == nil {
			child.Process.Kill()
			break
		}
		time.Sleep(time.Millisecond)
	}
	fmt.Println(child.Wait())
}
