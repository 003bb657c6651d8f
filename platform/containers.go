package platform

import (
	"context"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/container"
)

// LabelContainer returns the arguments of a `docker run` or `podman run` with a label
// that carries the instance's id, and how to reach the same engine later. It looks through
// env and a plain sh -c. For any other command it returns the arguments as they are, and nil.
func LabelContainer(c Command, id events.InstanceID) (args []string, engine *events.ContainerEngine) {
	return container.Label(c, id)
}

// AwaitContainer is for a labelled command that was killed before it answered: a daemon
// may still be creating its container, which [RemoveContainers] would miss. It waits,
// within a time limit, until that is done or ruled out. After an error it may still come.
func AwaitContainer(ctx context.Context, engine events.ContainerEngine, id events.InstanceID) error {
	return container.AwaitCreation(ctx, engine, id)
}

// RemoveContainers stops and removes the containers that carry the instance's id,
// within a time limit, and returns their ids. A ctx that ends cuts the grace short.
// After an error, such as an engine that does not answer, some may be left.
func RemoveContainers(ctx context.Context, engine events.ContainerEngine, id events.InstanceID, grace time.Duration) (removed []string, err error) {
	return container.Remove(ctx, engine, id, grace)
}
