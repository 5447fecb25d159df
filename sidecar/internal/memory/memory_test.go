package memory

import (
	"errors"
	"runtime"
	"testing"
)

func TestAnAccountCannotPassTheBudget(t *testing.T) {
	budget := NewBudget(1 << 20)
	account := budget.Open()
	buffer, err := account.Alloc(600 << 10)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := account.Alloc(600 << 10); !errors.Is(err, ErrNoRoom) || account.Wanted() < 1200<<10 {
		t.Fatalf("second buffer: %v, wanted %d", err, account.Wanted())
	}
	account.Free(buffer[1:2])
	if account.Trim() == 0 {
		t.Fatal("a slice of a buffer freed it")
	}
	account.Free(buffer)
	if account.Trim() != 0 || budget.Used() != 0 {
		t.Fatalf("%d bytes still used", budget.Used())
	}
}

func TestGrowKeepsTheContent(t *testing.T) {
	account := Unlimited()
	defer account.Close()
	var buffer []byte
	for i := range 100_000 {
		buffer, _ = account.Grow(buffer, 1)
		buffer = append(buffer, byte(i))
	}
	for i, b := range buffer {
		if b != byte(i) {
			t.Fatalf("byte %d is %d", i, b)
		}
	}
	if used := account.Trim(); used != cap(buffer) {
		t.Fatalf("%d bytes charged for a buffer of %d", used, cap(buffer))
	}
}

func TestOnlyAnAllocationThatMayPauseForcesACollection(t *testing.T) {
	budget := NewBudget(32 << 20)
	prompt := budget.Split(1 << 20).Open()
	forcedBy := func(act func()) uint32 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		act()
		runtime.ReadMemStats(&after)
		return after.NumForcedGC - before.NumForcedGC
	}
	crowding := budget.Open()
	_ = crowding.Charge(30 << 20)
	_ = crowding.Charge(-30 << 20) // garbage now
	_ = crowding.Charge(2 << 20)

	if forced := forcedBy(func() { _, _ = prompt.Alloc(512 << 10) }); forced != 0 {
		t.Errorf("a prompt account forced %d collections", forced)
	}
	if forced := forcedBy(crowding.Close); forced != 0 {
		t.Errorf("closing forced %d collections", forced)
	}
	if forced := forcedBy(func() { _, _ = budget.Open().Alloc(8 << 20) }); forced != 1 {
		t.Errorf("an allocation beside the garbage forced %d collections", forced)
	}
}
