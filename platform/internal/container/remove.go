package container

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcplc/mcplc/events"
)

const (
	// answerLimit is how long an engine may take over one request, beyond any grace.
	answerLimit = 10 * time.Second
	// removeLimit is how long removal is tried again while the engine still answers.
	removeLimit = 5 * time.Second
	// createLimit is how long a container that may be in the making is waited for.
	createLimit = 10 * time.Second
	retryPause  = 100 * time.Millisecond
)

// daemonImage is recorded as a variable if a daemon makes the container, and names its image.
const (
	daemonImage = "MCPLC_IMAGE"
	anyImage    = "?"
)

// AwaitCreation waits for the container of a client that was killed early. A daemon goes
// on creating it, and lists it only when it is done. The error says that it may still come.
func AwaitCreation(ctx context.Context, engine events.ContainerEngine, id events.InstanceID) error {
	c, err := newClient(engine, answerLimit)
	if err != nil {
		return err
	}
	return c.awaitCreation(ctx, id, createLimit)
}

func (c client) awaitCreation(ctx context.Context, id events.InstanceID, limit time.Duration) error {
	// An engine that fails is left to the removal, which reports it.
	unlisted := func() bool {
		listed, err := c.list(ctx, id)
		return err == nil && len(listed) == 0
	}
	image := getenv(c.env, daemonImage)
	if image == "" || !unlisted() {
		return nil
	}
	if image != anyImage {
		if _, err := c.ask(ctx, 0, "image", "inspect", "--format={{.Id}}", image); err != nil {
			return nil //nolint:nilerr // the client was still pulling, and had asked for no container
		}
	}
	now := time.Now()
	past, _ := c.ask(ctx, 0, "events", "--since=1", fmt.Sprintf("--until=%d.%09d", now.Unix(), now.Nanosecond()), "--filter=label="+label(id))
	if past != "" {
		return nil // it has come and gone
	}
	for pause := retryPause; unlisted(); pause = min(2*pause, time.Second) {
		if time.Since(now) >= limit {
			return fmt.Errorf("%s was ended as it started, and its engine may still be creating one after %s", c.name(), limit)
		}
		time.Sleep(pause)
	}
	return nil
}

// Remove stops and removes the containers that carry the instance's label. A ctx that
// ends cuts the grace short, but not the removal.
func Remove(ctx context.Context, engine events.ContainerEngine, id events.InstanceID, grace time.Duration) ([]string, error) {
	c, err := newClient(engine, answerLimit)
	if err != nil {
		return nil, err
	}
	return c.remove(ctx, id, grace, removeLimit)
}

// remove believes only listings. Stopping and removing fail whenever --rm is quicker,
// and may succeed before the container is gone.
func (c client) remove(hurry context.Context, id events.InstanceID, grace, limit time.Duration) (removed []string, err error) {
	ctx := context.WithoutCancel(hurry)
	var left []string
	var failure error
	var deadline time.Time
	// An engine may still be creating a container for a client that was killed, so it
	// takes two listings in a row to show that there is none.
	for empty := 0; empty < 2; {
		listed, err := c.list(ctx, id)
		if err != nil && deadline.IsZero() && c.neverReached(err) {
			return nil, nil
		} else if err != nil {
			return removed, err
		}
		stayed := false
		for _, container := range left {
			if slices.Contains(listed, container) {
				stayed = true
			} else {
				removed = append(removed, container)
			}
		}
		left = listed
		switch {
		case len(left) == 0:
			empty++
			continue
		case deadline.IsZero():
			c.stop(hurry, left, grace)
			deadline = time.Now().Add(limit)
		case time.Now().After(deadline) && failure != nil:
			return removed, failure
		case time.Now().After(deadline):
			return removed, fmt.Errorf("%s still lists container %.12s after removing it", c.name(), left[0])
		case stayed:
			time.Sleep(retryPause)
		default:
			c.stop(hurry, left, 0)
		}
		empty = 0
		_, failure = c.ask(ctx, 0, append([]string{"rm", "--force"}, left...)...)
	}
	return removed, nil
}

func (c client) list(ctx context.Context, id events.InstanceID) ([]string, error) {
	out, err := c.ask(ctx, 0, "ps", "--all", "--quiet", "--no-trunc", "--filter=label="+label(id))
	if err != nil {
		return nil, err
	}
	ids := strings.Fields(out)
	// Any other word could be taken for the name of somebody else's container.
	if slices.ContainsFunc(ids, func(id string) bool { return len(id) != 64 || strings.Trim(id, "0123456789abcdef") != "" }) {
		return nil, fmt.Errorf("%s ps printed something other than container ids", c.name())
	}
	return ids, nil
}

// stop gives the containers their grace, which engines count in whole seconds. In a
// hurry it gives none: left to itself, `podman rm --force` would wait ten seconds.
func (c client) stop(hurry context.Context, containers []string, grace time.Duration) {
	seconds := strconv.Itoa(int(math.Ceil(grace.Seconds())))
	_, _ = c.ask(hurry, grace, append([]string{"stop", "-t", seconds}, containers...)...)
	if hurry.Err() != nil {
		_, _ = c.ask(context.WithoutCancel(hurry), 0, append([]string{"kill"}, containers...)...)
	}
}
