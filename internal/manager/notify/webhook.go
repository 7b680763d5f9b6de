package notify

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// webhookPayload has the shape that Standard Webhooks recommends. See https://www.standardwebhooks.com.
func webhookPayload(notice *Notice) object {
	return object{"type": notice.Event, "timestamp": notice.Time, "data": notice}
}

// sign adds the headers of Standard Webhooks. The ID is the notice's, and the time is that of this attempt.
func sign(header http.Header, secrets []string, id string, now time.Time, body []byte) error {
	id = "msg_" + id
	var signatures []string
	for _, secret := range secrets {
		signer, err := standardwebhooks.NewWebhookRaw(signingKey(secret))
		if err != nil {
			return fmt.Errorf("preparing to sign: %w", err)
		}
		signature, err := signer.Sign(id, now, body)
		if err != nil {
			return fmt.Errorf("signing: %w", err)
		}
		signatures = append(signatures, signature)
	}
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	return nil
}
