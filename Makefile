CHDB_VERSION := 26.7.3-stable.1
CHDB := .cache/chdb/$(CHDB_VERSION)

$(CHDB):
	npm install --prefix $(@D) --no-save --no-audit --no-fund @chdb/lib-linux-x64-gnu@$(CHDB_VERSION)
	touch $@

bin/outrigger-clickhouse: $(CHDB) FORCE
	CGO_ENABLED=0 go build -o $@ ./sidecar/cmd/outrigger-clickhouse
FORCE:
