// Goroutines take a lock for each request. For each line on stdin it prints how many were served.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"sync"
)

var (
	lock     sync.Mutex
	accounts = map[int]string{}
	served   int
)

func serve(account int) {
	entry, _ := json.Marshal(make([]int, 200))
	lock.Lock()
	accounts[account%1000] = fmt.Sprintf("%x", entry)
	served++
	lock.Unlock()
}

func main() {
	for i := 0; i < 16; i++ {
		go func() {
			for account := 0; ; account++ {
				serve(account)
			}
		}()
	}
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		lock.Lock()
		fmt.Println(served)
		lock.Unlock()
	}
}
