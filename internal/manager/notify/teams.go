package notify

// teamsPayload is for the Workflows trigger "When a Teams webhook request is received". It uses RichTextBlocks,
// because a TextBlock or a FactSet would take Markdown. See https://learn.microsoft.com/connectors/teams.
func teamsPayload(message chatMessage) object {
	block := func(run object) object {
		run["type"] = "TextRun"
		return object{"type": "RichTextBlock", "inlines": []object{run}}
	}
	body := []object{block(object{"text": message.title, "weight": "Bolder"})}
	for _, p := range message.paragraphs {
		run := object{"text": p.text}
		if p.command {
			run["fontType"] = "Monospace"
		}
		body = append(body, block(run))
	}
	return object{"type": "message", "attachments": []object{{
		"contentType": "application/vnd.microsoft.card.adaptive",
		"contentUrl":  nil,
		"content": object{
			"$schema": "http://adaptivecards.io/schemas/adaptive-card.json", "type": "AdaptiveCard", "version": "1.2",
			"body": body, "msteams": object{"width": "Full"},
		},
	}}}
}
