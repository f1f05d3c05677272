# Create a Slack app "from a manifest" with this file. It is set up for Socket Mode: `callisto slack`.
# For signed HTTP to `callisto serve`, set socket_mode_enabled to false and fill in the two addresses.
display_information:
  name: Callisto
  description: What depends on this column, what breaks if it changes, and why is it late?
features:
  bot_user:
    display_name: Callisto
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  slash_commands:
    - command: /callisto
      description: Ask about lineage, impact, owners and jobs
      usage_hint: what breaks if I drop stg_orders.amount?
      should_escape: false
      # url: https://callisto.example.com/webhooks/slack
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - chat:write
      - commands
      - im:history
settings:
  socket_mode_enabled: true
  event_subscriptions:
    # request_url: https://callisto.example.com/webhooks/slack
    bot_events:
      - app_mention
      - message.im
