# COVID-19 in India's states. The feed is reported to have ended in August 2023, so runs will say "stale".
source: india
schedule: "15 6 * * *"
