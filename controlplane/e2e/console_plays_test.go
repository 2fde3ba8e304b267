package e2e

import "testing"

func TestConsoleGroupsWavesByPlayAndAnswersAPrompt(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b c", map[string]string{
		"site.yml": namedPlay("Drain", "web") + noteTask("drained") +
			namedPlay("Ask "+markup, "localhost") + "    - pause: {prompt: 'Well? " + markup + "'}\n" +
			namedPlay("Collect", "web") + noteTask("collected") +
			"    - fetch: {src: '$OUT/{{ inventory_hostname }}', dest: reports}\n",
	})
	id := f.start("site.yml", "--waves", "1", "--approve")
	f.addUser("olga", "operator")
	b := startBrowser(f)
	b.signIn("olga")
	b.open("/rollouts/" + id)
	b.await("#summary", "Approve play 1, wave 2")
	wantAll(t, b.text(".play > header"), "Drain", "Ask "+markup, "runs whole", "Collect", "forecast")
	waves := b.ask(`[...document.querySelectorAll(".play")].map((play) => play.querySelectorAll(".wave").length)`)
	if waves != "3,1,3" {
		t.Errorf("the plays have %s waves, want 3,1,3", waves)
	}

	b.follow("Approve the rest of this play")
	b.await("#prompt", "Well? "+markup)
	b.await("#waves", "the rest approved by olga")
	f.wantOut("c", "drained")
	if made := b.ask(`document.querySelectorAll("main :is(img, script:not([src]))").length`); made != "0" {
		t.Errorf("%s elements came from text", made)
	}

	b.follow("Approve and go on")
	b.follow("Approve play 3, wave 1")
	b.await("#summary", "Approve play 3, wave 2")
	b.follow("Approve the rest of this play")
	b.await("#state", "succeeded")
	b.await("#files", "3 files")
	wantAll(t, b.text("#files"), "muster rollout files "+id+" --to DIR")
	wantAll(t, b.text(".play:first-of-type"), "1 succeeded, 1 changed")
	wantNone(t, b.text("#summary"), "Retry the rest")
}
