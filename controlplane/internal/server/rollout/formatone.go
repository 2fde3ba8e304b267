package rollout

import (
	"context"
	"database/sql"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
)

// currentFormat is that of a rollout which is one run. One of format 1 ran its playbooks once for each wave.
const currentFormat = 2

const reasonFormatOne = "it was unfinished when the server was upgraded to a release that divides waves by play"

// endFormatOne ends a rollout that an earlier release left unfinished, and keeps what its retry needs.
func (d *driver) endFormatOne(ctx context.Context) error {
	return d.edit(ctx, func(tx *sql.Tx, r progress, hosts *roster) error {
		wave := r.wave()
		reason := reasonFormatOne + "; `muster rollout retry " + d.id + "` covers its remaining hosts"
		if wave.GetRollback() {
			reason = reasonFormatOne + ", and its rollback has not been through all hosts"
		}
		if wave.GetState() == apiv1.WaveState_WAVE_STATE_RUNNING ||
			wave.GetState() == apiv1.WaveState_WAVE_STATE_SOAKING {
			wave.State = apiv1.WaveState_WAVE_STATE_FAILED
		}
		if !r.Predicted {
			if err := d.noteNotified(ctx, tx, hosts); err != nil {
				return err
			}
		}
		r.end(apiv1.RolloutState_ROLLOUT_STATE_FAILED, joinReasons(reason, r.Reason))
		return nil
	})
}

// noteNotified takes each handler that the interrupted wave has notified for owed. Some may have run already.
func (d *driver) noteNotified(ctx context.Context, tx *sql.Tx, hosts *roster) error {
	type page struct {
		wave, sequence int
		sealed         []byte
	}
	pages, err := store.Select(ctx, tx, func(row store.Row) (p page, err error) {
		err = row.Scan(&p.wave, &p.sequence, &p.sealed)
		return p, err
	}, `SELECT wave, sequence, sealed_page FROM rollout_journal WHERE rollout_id = $1 AND wave >= 0`, d.id)
	if err != nil {
		return err
	}
	for _, p := range pages {
		var records journalv1.Page
		if err := d.unseal(pageName(d.id, p.wave, p.sequence), p.sealed, &records); err != nil {
			d.log.Warn("a page of a journal could not be read", "rollout", d.id, "error", err)
			continue
		}
		for _, record := range records.GetRecords() {
			name, notified := notifiedIn(record)
			if host := hosts.host(name); host != nil {
				host.Owed = append(host.Owed, notified...)
			}
		}
	}
	return nil
}

// notifiedIn reads a record of format 1, whose id has the host in quotes after the run.
func notifiedIn(encoded []byte) (host string, notified []*journalv1.OwedHandler) {
	var record journalv1.Record
	var outcome journalv1.FormatOneOutcome
	if proto.Unmarshal(encoded, &record) != nil || proto.Unmarshal(record.GetOutcome(), &outcome) != nil {
		return "", nil
	}
	_, rest, _ := strings.Cut(record.GetId(), " ")
	quoted, _ := strconv.QuotedPrefix(rest)
	host, _ = strconv.Unquote(quoted)
	for _, notice := range outcome.GetNotify() {
		if notice.GetTiming() == "delayed" {
			notified = append(notified, &journalv1.OwedHandler{Name: notice.GetName()})
		}
	}
	return host, notified
}
