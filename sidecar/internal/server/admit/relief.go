package admit

import "time"

// A survey is the memory of batched calls, by how soon it can be free.
type survey struct {
	at time.Time
	// openBytes is held by tables that send nothing now, and stuckBytes by stalled ones.
	openBytes, stuckBytes int
}

// survey looks at every table, at most twice in RetryEvery.
func (c *Controller) survey() survey {
	if time.Since(c.lastSurvey.at) < RetryEvery/2 {
		return c.lastSurvey
	}
	s := survey{at: time.Now()}
	for q := range c.tables {
		if backlog := q.options.Batcher.Backlog(); backlog.Stalled {
			s.stuckBytes += q.held
		} else if !backlog.Sending {
			s.openBytes += q.held
		}
	}
	c.lastSurvey = s
	return s
}

// relieve seals open batches for a queue that waits for need bytes. It breaks up other tables' batches
// only where that frees enough.
func (c *Controller) relieve(starved *Queue, need int) {
	budget, now := c.limits.Budget, c.survey()
	starved.hopeful = need <= budget.Capacity()-now.stuckBytes
	if !starved.hopeful {
		starved.starvedSince = time.Now()
	}
	if starved.backlog.Stalled {
		return
	}

	short := budget.Used() + need - budget.Capacity()
	switch starved.reason {
	case TenantShare:
		if tenant := starved.options.Tenant; !tenant.relievedAt.Equal(now.at) {
			tenant.relievedAt = now.at
			c.relieveTables(func(q *Queue) bool { return q.options.Tenant == tenant })
		}
		return
	case Reserve:
		starved.options.Batcher.Relieve()
		short = starved.pastReserves(need)
	default:
	}
	if short > 0 && short <= now.openBytes {
		c.relieveTables(func(*Queue) bool { return true })
		c.lastSurvey.openBytes = 0
	}
}

func (c *Controller) relieveTables(chosen func(*Queue) bool) {
	for q := range c.tables {
		if chosen(q) {
			q.options.Batcher.Relieve()
		}
	}
}
