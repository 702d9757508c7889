package dashboard

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// tick bounds how often a browser is written to, however busy the fleet is.
const tick = 300 * time.Millisecond

// update is one server-sent event. The first of a stream has every object.
type update struct {
	Summary summary `json:"summary"`
	// Objects holds those that have changed, with null for one that is gone.
	Objects map[string]json.RawMessage `json:"objects"`
}

// stream sends what differs from the last event, so a slow browser skips states instead of queueing them.
func (f *fleet) stream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	var sent map[string]*row
	var version uint64
	for {
		if now := f.version.Load(); sent == nil || now != version {
			next := update{Summary: f.summary(), Objects: map[string]json.RawMessage{}}
			rows := f.rows()
			for key, row := range rows {
				if sent[key] != row {
					next.Objects[key] = row.json
				}
			}
			for key := range sent {
				if rows[key] == nil {
					next.Objects[key] = nil
				}
			}
			data, err := json.Marshal(next)
			if err == nil {
				_, err = fmt.Fprintf(w, "retry: 1000\ndata: %s\n\n", data)
			}
			if err != nil || http.NewResponseController(w).Flush() != nil {
				return
			}
			sent, version = rows, now
		}
		select {
		case <-r.Context().Done():
			return
		case <-time.After(tick):
		}
	}
}
