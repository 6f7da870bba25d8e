// A program written for redis-cell, with rueidis's CL.THROTTLE builder.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/redis/rueidis"
)

func main() {
	if len(os.Args) < 3 || os.Args[1] != "server" && os.Args[1] != "cluster" {
		log.Fatal("usage: throttle server|cluster HOST:PORT USER...")
	}
	client, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress:       []string{os.Args[2]},
		ForceSingleClient: os.Args[1] == "server",
	})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	for _, user := range os.Args[3:] {
		throttle := client.B().ClThrottle().Key(user).MaxBurst(1).CountPerPeriod(6).Period(3600)
		reply, err := client.Do(context.Background(), throttle.Build()).AsIntSlice()
		if err != nil {
			log.Fatal(err)
		}
		limit, remaining, retryAfter, resetAfter := reply[1], reply[2], reply[3], reply[4]
		if reply[0] == 0 {
			fmt.Printf("%s allowed: %d of %d left, full in %d s\n", user, remaining, limit, resetAfter)
		} else {
			fmt.Printf("%s refused: retry in %d s\n", user, retryAfter)
		}
	}
}
