package main

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"kedge/plan"
)

func timeoutsBlock() schema.Block {
	limit := func(description string) schema.Attribute {
		return schema.StringAttribute{Optional: true, Description: description}
	}
	return schema.SingleNestedBlock{
		Description: "Durations such as 30m. Each of kedge's steps has a deadline of its own, so the whole has none by default.",
		Attributes: map[string]schema.Attribute{
			"create": limit("How long creating or adopting may take."),
			"update": limit("How long a change may take."),
			"delete": limit("How long the reset of reset_on_destroy may take."),
			"read":   limit("How long a refresh or a plan may take."),
			"boot":   limit("How long an apply waits for a new machine to answer. Default: 2m."),
		},
	}
}

// durationOf is zero for a value that is not set, or not known.
func durationOf(value attr.Value) (time.Duration, error) {
	if value == nil {
		return 0, nil
	}
	text, given := dataOf(value).(string)
	duration, err := time.ParseDuration(text)
	if given && (err != nil || duration <= 0) {
		return 0, fmt.Errorf("%q is not a duration above zero; write a number and a unit, such as 90s, 10m or 1h30m", text)
	}
	return duration, nil
}

func (c cluster) timeout(name string) time.Duration {
	duration, _ := durationOf(c.Timeouts.Attributes()[name]) // ValidateConfig has checked it
	return duration
}

// within ends the context, with a Problem as its cause, once the named timeout is over.
func (c cluster) within(ctx context.Context, name string) (context.Context, context.CancelFunc) {
	limit := c.timeout(name)
	if limit == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, limit, plan.Problem{
		Name: "timed-out", Where: "timeouts." + name, Cause: "kedge had not finished after " + limit.String(), Remedy: "Run the same command again to go on from here, or give it longer.",
	})
}
