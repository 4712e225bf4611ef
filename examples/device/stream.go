package device

// stream runs commands in order on a goroutine of its own, as a driver's queue would.
type stream struct {
	memory   *memory
	commands chan func() error
	// failure belongs to that goroutine. It is the first since the last Wait.
	failure error
}

func newStream(m *memory) *stream {
	s := &stream{memory: m, commands: make(chan func() error, 64)}
	go func() {
		for command := range s.commands {
			err := command()
			if s.failure == nil {
				s.failure = err
			}
		}
	}()
	return s
}

// enqueue returns before the command has run.
func (s *stream) enqueue(command func() error) { s.commands <- command }

// Wait implements backend.Stream.
func (s *stream) Wait() error {
	done := make(chan error)
	s.enqueue(func() error {
		done <- s.failure
		s.failure = nil
		return nil
	})
	return <-done
}

// Copy implements backend.Stream.
func (s *stream) Copy(dst, src []byte) error {
	s.enqueue(func() error {
		copy(s.memory.resolve(dst), s.memory.resolve(src))
		return nil
	})
	return s.Wait()
}
