// Goroutines that queue on a sync.Mutex, which no futex trace can see.
package main

import (
	"os"
	"sync"
	"time"
)

func main() {
	var mutex sync.Mutex
	for i := 0; i < 4; i++ {
		go func() {
			for {
				mutex.Lock()
				time.Sleep(5 * time.Millisecond)
				mutex.Unlock()
			}
		}()
	}
	os.Stdout.WriteString("ready\n")
	select {}
}
