# The nightly job: run, render, and diff against the last good report. docs/nightly.md describes it.
# The including Makefile defines OPCHECK (the command) and READY (what installs it).

BACKENDS ?=
LEVEL ?= standard
KNOWN ?= $(wildcard known-issues.yaml)
RUN_FLAGS ?=
FAIL_ON ?=
FUZZ ?= 0
FUZZ_FLAGS ?=
NIGHTLY ?= reports/nightly
NIGHTS ?= 30

# One shell from start to end: a night with findings is the one whose pages are wanted, so no step
# may stop the rest. Last night's files go first, lest a run that dies be judged by them.
.PHONY: nightly
nightly: $(READY)
	@dir="$(NIGHTLY)"; out="$$dir/latest"; report="$$out/report.json.gz"; good="$$dir/last-good.json.gz"; \
	rm -rf "$$out" && mkdir -p "$$out" "$$dir/history" || exit; \
	bad=; changed=; searched=; \
	$(OPCHECK) run --level $(LEVEL) $(addprefix --backend ,$(BACKENDS)) $(if $(KNOWN),--known "$(KNOWN)") \
		$(RUN_FLAGS) --json "$$report" || bad="the run exited $$?"; \
	test -f "$$report" || { echo "nightly: no report was written; $$bad" >&2; exit 1; }; \
	cp "$$report" "$$dir/history/$$(date -u +%Y-%m-%dT%H%M%S).json.gz" || bad="$${bad:-the history is not writable}"; \
	ls -r "$$dir/history" | tail -n +$$(($(NIGHTS) + 1)) | while read -r old; do rm "$$dir/history/$$old"; done; \
	$(OPCHECK) report "$$report" -o "$$out/junit.xml" && \
	$(OPCHECK) report "$$report" $(if $(KNOWN),--known "$(KNOWN)") -o "$$out/report.md" && \
	$(OPCHECK) report "$$dir"/history/*.json.gz $(if $(KNOWN),--known "$(KNOWN)") -o "$$out/report.html" || \
		bad="$${bad:-rendering failed}"; \
	if test "$(or $(FUZZ),0)" != 0; then \
		$(OPCHECK) fuzz --budget $(FUZZ) $(addprefix --backend ,$(BACKENDS)) $(if $(KNOWN),--known "$(KNOWN)") \
			$(FUZZ_FLAGS) --save "$$out/fuzz-findings" --json "$$out/fuzz.json.gz" || searched=$$?; \
		for page in fuzz.html fuzz.md fuzz.xml; do \
			test ! -f "$$out/fuzz.json.gz" || $(OPCHECK) report "$$out/fuzz.json.gz" -o "$$out/$$page"; \
		done; \
		test ! -d "$$out/fuzz-findings" || cp -R "$$out/fuzz-findings" "$$dir"; \
	fi; \
	if test -f "$$good"; then \
		for page in diff.html diff.md diff.json diff.xml; do \
			$(OPCHECK) diff "$$good" "$$report" $(addprefix --fail-on ,$(FAIL_ON)) -o "$$out/$$page"; \
		done; \
		$(OPCHECK) diff "$$good" "$$report" $(addprefix --fail-on ,$(FAIL_ON)) || changed=$$?; \
	else \
		echo "nightly: there is no good report to compare with yet"; \
	fi; \
	test -z "$$searched" || echo "nightly: the search exited $$searched. Read $$out/fuzz.html" >&2; \
	if test -n "$$changed"; then \
		echo "nightly: the diff above exited $$changed$${bad:+ and $$bad}, so the last good report stays." \
			"Read $$out/diff.html for what changed, then $$out/report.html" >&2; exit 1; \
	elif test -n "$$bad"; then \
		echo "nightly: $$bad, so the last good report stays. Read $$out/report.html" >&2; exit 1; \
	fi; \
	cp "$$report" "$$good.new" && mv "$$good.new" "$$good" && \
	echo "nightly: good, and now the report to compare with. Read $$out/report.html" && test -z "$$searched"
