// Rate limits with go-redis. Each user named makes one search and one export.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const timeout = 2 * time.Second

// Decision is the reply to any limit command. Waits are in seconds, and -1 is no value.
type Decision struct {
	Limited                                  bool
	Limit, Remaining, RetryAfter, ResetAfter int64
}

// Header is an HTTP header with a number as its value.
type Header struct {
	Name  string
	Value int64
}

// Headers returns the headers that tell a caller about the decision.
func (d Decision) Headers() []Header {
	headers := []Header{{"X-RateLimit-Limit", d.Limit}, {"X-RateLimit-Remaining", d.Remaining}}
	if d.ResetAfter >= 0 {
		headers = append(headers, Header{"X-RateLimit-Reset", d.ResetAfter})
	}
	if d.Limited && d.RetryAfter >= 0 {
		headers = append(headers, Header{"Retry-After", d.RetryAfter})
	}
	return headers
}

func connect(cluster bool, address string) redis.UniversalClient {
	return redis.NewUniversalClient(&redis.UniversalOptions{
		Addrs:                 []string{address},
		IsClusterMode:         cluster,
		ContextTimeoutEnabled: true,
		// A call that is sent again may be charged twice.
		MaxRetries: -1,
	})
}

func decide(ctx context.Context, client redis.UniversalClient, args ...any) (Decision, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := client.Do(ctx, args...).Int64Slice()
	if err != nil {
		return Decision{}, err
	}
	return Decision{reply[0] == 1, reply[1], reply[2], reply[3], reply[4]}, nil
}

// search allows a burst of two, then one every ten minutes.
func search(ctx context.Context, client redis.UniversalClient, user string) (Decision, error) {
	return decide(ctx, client, "CL.TOKENBUCKET", "search:"+user, 2, 1, "10m")
}

// export allows two an hour and ten a day. The braces keep both keys in one cluster slot.
func export(ctx context.Context, client redis.UniversalClient, user string) (Decision, error) {
	return decide(ctx, client, "CL.ALL",
		"export:{"+user+"}:hour", "SLIDINGWINDOW", 2, "1h", "AND",
		"export:{"+user+"}:day", "FIXEDWINDOW", 10, "1d")
}

// refusals asks each primary, because CL.STATS has no key and counts one node's calls.
func refusals(ctx context.Context, client redis.UniversalClient) (int64, error) {
	var total atomic.Int64
	add := func(ctx context.Context, node *redis.Client) error {
		stats := redis.NewMapStringIntCmd(ctx, "CL.STATS")
		err := node.Process(ctx, stats)
		total.Add(stats.Val()["limited"])
		return err
	}
	var err error
	switch client := client.(type) {
	case *redis.ClusterClient:
		err = client.ForEachMaster(ctx, add)
	case *redis.Client:
		err = add(ctx, client)
	}
	return total.Load(), err
}

func show(request string, decision Decision) {
	status := 200
	if decision.Limited {
		status = 429
	}
	fmt.Printf("%s %d", request, status)
	for _, header := range decision.Headers() {
		fmt.Printf(" | %s: %d", header.Name, header.Value)
	}
	fmt.Println()
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	if len(os.Args) < 3 || os.Args[1] != "server" && os.Args[1] != "cluster" {
		log.Fatal("usage: limit server|cluster HOST:PORT USER...")
	}
	ctx := context.Background()
	client := connect(os.Args[1] == "cluster", os.Args[2])
	defer client.Close()
	for _, user := range os.Args[3:] {
		show(user+" search", must(search(ctx, client, user)))
		show(user+" export", must(export(ctx, client, user)))
	}
	fmt.Println("refused so far:", must(refusals(ctx, client)))
}
