package fleet

import "testing"

func TestOnlyConnectedNodesKeepTheirSeats(t *testing.T) {
	f := &Fleet{attachments: map[string]*attachment{}}
	f.attachment("connected").connection = &connection{}
	awaited := f.attachment("gone").changed
	f.dropEmptyAttachments()
	if len(f.attachments) != 1 || f.attachments["connected"] == nil {
		t.Errorf("the attachments are %v", f.attachments)
	}
	select {
	case <-awaited:
	default:
		t.Error("a waiter was left on an attachment that no stream will come to")
	}
}
