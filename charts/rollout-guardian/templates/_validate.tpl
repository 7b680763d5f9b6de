{{/* Refuses mistakes in defaults and profiles that values.schema.json cannot see, or could show only as a long pattern. */}}
{{- define "rollout-guardian.validatePolicy" -}}
{{- $defaults := .Values.defaults | default dict -}}
{{- $profiles := .Values.profiles | default dict -}}
{{- $names := append (keys $profiles) "proactive" | uniq | sortAlpha -}}
{{- if and $defaults.profile (not (has $defaults.profile $names)) -}}
{{- fail (printf "defaults.profile is %q, which does not exist; use one of %s, or add it to profiles" $defaults.profile (join ", " $names)) -}}
{{- end -}}
{{- include "rollout-guardian.validateSettings" (list "defaults" $defaults) -}}
{{- range $name, $settings := $profiles }}{{ include "rollout-guardian.validateSettings" (list (print "profiles." $name) $settings) }}{{ end -}}
{{- end -}}

{{/* Given the path of some settings, and the settings. It descends into their sections and windows. */}}
{{- define "rollout-guardian.validateSettings" -}}
{{- range $key, $value := index . 1 -}}
{{- $path := printf "%s.%s" (first $) $key -}}
{{- if kindIs "map" $value -}}
{{- include "rollout-guardian.validateSettings" (list $path $value) -}}
{{- else if kindIs "slice" $value -}}
{{- range $i, $item := $value }}{{ include "rollout-guardian.validateSettings" (list (printf "%s[%d]" $path $i) $item) }}{{ end -}}
{{- else if eq $key "schedule" -}}
{{- include "rollout-guardian.validateSchedule" (list $path $value) -}}
{{- else if and (eq $key "timeZone") (eq $value "Local") -}}
{{- fail (printf "%s is Local; use a name such as Europe/Berlin, or leave it out for UTC" $path) -}}
{{- else if and (eq $key "duration") (not (regexMatch "[1-9]" $value)) -}}
{{- fail (printf "%s is zero, so the window would never be open; use one such as 2h" $path) -}}
{{- else if regexMatch "(After|Timeout|duration)$" $key -}}
{{- $start := toDate "2006" "2000" -}}
{{- if (mustDateModify $value $start).After (mustDateModify "99999h" $start) }}{{ fail (printf "%s is %s; use at most 99999h" $path $value) }}{{ end -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* Given the path of a schedule, and the schedule. The controller also checks that its steps fit and its day exists. */}}
{{- define "rollout-guardian.validateSchedule" -}}
{{- $schedule := index . 1 -}}
{{- if hasPrefix "@every" $schedule -}}
{{- fail (printf "%s is %q, but @every names no time of day; use cron's five fields, such as \"0 */6 * * *\", or a name such as @daily" (first .) $schedule) -}}
{{- else if not (hasPrefix "@" $schedule) -}}
{{- $fields := list
  (list "minute" "0 to 59" "0*[1-5]?[0-9]")
  (list "hour" "0 to 23" "0*(1?[0-9]|2[0-3])")
  (list "day of the month" "1 to 31" "0*([1-9]|[12][0-9]|3[01])")
  (list "month" "1 to 12 or JAN to DEC" "0*([1-9]|1[0-2])|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec")
  (list "day of the week" "0 to 7 or SUN to SAT" "0*[0-7]|sun|mon|tue|wed|thu|fri|sat")
-}}
{{- range $i, $text := regexSplit " +" $schedule 5 -}}
{{- $field := index $fields $i -}}
{{- range compact (splitList "," $text) -}}
{{- if not (regexMatch (printf "(?i)^([*?]|(%[1]s)(-(%[1]s))?)(/0*[1-9][0-9]?)?$" (last $field)) .) -}}
{{- fail (printf "%s is %q, whose %s cannot be %s; use %s, a range of those or *" (first $) $schedule (first $field) . (index $field 1)) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}
