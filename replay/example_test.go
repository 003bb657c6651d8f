package replay_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/mcplc/mcplc/replay"
)

func Example() {
	ctx, dir := context.Background(), "copied-state"

	explanation, err := replay.Explain(ctx, dir, replay.Query{Subject: "db"})
	if err != nil {
		log.Fatal(err)
	}
	if err := explanation.WriteText(os.Stdout); err != nil {
		log.Fatal(err)
	}
	then, err := replay.At(ctx, dir, replay.Point{Time: time.Now().Add(-time.Hour)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(then.Active), "servers ran an hour ago")
}
