# COVID-19 cases and deaths by country, from the World Health Organization.
source: who
schedule: "0 6 * * *"
# WHO refreshes its file once a week, with data that is two to three weeks old.
stale_after: 28
