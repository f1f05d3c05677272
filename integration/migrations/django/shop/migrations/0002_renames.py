from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("shop", "0001_initial")]
    operations = [
        migrations.DeleteModel("Draft"),
        migrations.RenameField("order", "buyer", "customer"),
        migrations.RenameField("order", "tags", "labels"),
        migrations.RenameField("tag", "label", "name"),
        migrations.RenameModel("Order", "Purchase"),
        migrations.RenameModel("Tag", "Label"),
        migrations.RenameModel("Buyer", "Person"),
        migrations.AlterModelTable("person", "people"),
        migrations.AlterField("purchase", "total", models.IntegerField(db_column="cents")),
        migrations.AddField(
            "purchase", "gift", models.OneToOneField("shop.Person", models.CASCADE, null=True)
        ),
        migrations.AlterOrderWithRespectTo("purchase", "customer"),
        migrations.SeparateDatabaseAndState(
            [migrations.RunSQL("ALTER TABLE shop_purchase RENAME COLUMN note TO remark")],
            [migrations.RenameField("purchase", "note", "remark")],
        ),
    ]
