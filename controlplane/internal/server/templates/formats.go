package templates

import (
	"fmt"
	"strings"
)

// The formats of a notification. Empty is FormatJSON.
const (
	FormatJSON  = "json"
	FormatSlack = "slack"
	FormatTeams = "teams"
)

// isChat reports whether a format's receivers go by their secret URL, and check no signature.
func isChat(format string) bool { return format == FormatSlack || format == FormatTeams }

// longestReason leaves room under Slack's limit of 3,000 characters for a section.
const longestReason = 1500

type object = map[string]any

// in returns what is sent as JSON in a format.
func (a announcement) in(format string) any {
	switch format {
	case FormatSlack:
		return a.forSlack()
	case FormatTeams:
		return a.forTeams()
	}
	return a
}

func (a announcement) headline() string {
	news := strings.TrimSuffix(a.Text, " "+a.URL)
	if a.WhyRun {
		return "Why-run of " + news
	}
	return news
}

func (a announcement) details() []string {
	summary := "Started by " + a.StartedBy
	if a.Commit != "" {
		summary += fmt.Sprintf(", commit %.12s", a.Commit)
	}
	summary += fmt.Sprintf(", hosts: %d", a.Hosts)
	if a.Place != "" {
		summary += ", " + a.Place
	}
	if a.Reason == "" {
		return []string{summary}
	}
	reason := fmt.Sprintf("%.*s", longestReason, a.Reason)
	if reason != a.Reason {
		reason += "…"
	}
	return []string{reason, summary}
}

var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// forSlack keeps what a node or a playbook has said in plain text, where it can mention nobody and link to nothing.
func (a announcement) forSlack() object {
	section := func(kind, text string) object {
		return object{"type": "section", "text": object{"type": kind, "text": text}}
	}
	blocks := []object{section("plain_text", a.headline())}
	for _, line := range a.details() {
		blocks = append(blocks, section("plain_text", line))
	}
	blocks = append(blocks, section("mrkdwn", "<"+slackEscapes.Replace(a.URL)+"|Open rollout "+a.Rollout+">"))
	return object{"text": slackEscapes.Replace(a.headline()), "blocks": blocks}
}

// forTeams is an Adaptive Card, as Workflows take it. A TextRun, unlike a TextBlock, is never read as Markdown.
func (a announcement) forTeams() object {
	paragraph := func(weight, text string) object {
		return object{"type": "RichTextBlock", "inlines": []object{{"type": "TextRun", "text": text, "weight": weight}}}
	}
	body := []object{paragraph("Bolder", a.headline())}
	for _, line := range a.details() {
		body = append(body, paragraph("Default", line))
	}
	card := object{
		"type":    "AdaptiveCard",
		"version": "1.2",
		"body":    body,
		"actions": []object{{"type": "Action.OpenUrl", "title": "Open rollout " + a.Rollout, "url": a.URL}},
	}
	return object{
		"type":        "message",
		"attachments": []object{{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}},
	}
}
