// A goroutine that sleeps in a system call of its own, so that its stack is the thread's.
package main

import (
	"fmt"
	"syscall"
)

//go:noinline
func nap() {
	for {
		syscall.Nanosleep(&syscall.Timespec{Sec: 600}, nil)
	}
}

//go:noinline
func serve() {
	nap()
	fmt.Println("awake")
}

func main() {
	fmt.Println("ready")
	serve()
}
